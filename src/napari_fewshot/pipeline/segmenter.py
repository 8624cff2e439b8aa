"""The segmenter that users hold: it predicts, and can be adjusted and saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from napari_fewshot.core.arrays import LazyArray, RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import is_dask
from napari_fewshot.io.archive import checksum, write_archive
from napari_fewshot.io.arguments import (
    ChannelAxis,
    ImageLike,
    PathLike,
    PixelSizeLike,
    as_image_or_array,
    with_pixel_size,
)
from napari_fewshot.methods.settings import bad_option
from napari_fewshot.pipeline.calibration import channel_count, check_band_names
from napari_fewshot.pipeline.executor import InProcess
from napari_fewshot.pipeline.header import Header
from napari_fewshot.pipeline.predictor import Predictor
from napari_fewshot.pipeline.references import ReferenceFiles
from napari_fewshot.pipeline.run import Pipeline
from napari_fewshot.pipeline.summary import summarise


@dataclass(frozen=True, eq=False, repr=False)
class Segmenter:
    """What was learned from the references. `fit` and `load` return one.

    Examples
    --------
    >>> from napari_fewshot import fit
    >>> from napari_fewshot.sample import coins
    >>> segmenter = fit([coins()])
    >>> segmenter.method, segmenter.classes, segmenter.threshold
    ('probe', (1,), 0.5)
    """

    predictor: Predictor
    reference_files: tuple[ReferenceFiles, ...] = ()
    """Those of its references that were files. They are not saved with it."""

    def __repr__(self) -> str:
        preset = self.settings["preset"]
        return f"<Segmenter {self.method} ({preset}) on {self.device}: {self.summary}>"

    @property
    def summary(self) -> str:
        """What the fit took for what. A second line lists its guesses, and how to overrule them."""
        return summarise(self.predictor.header)

    @property
    def method(self) -> str:
        """The method's name: "probe", "cps" or "mpa"."""
        return self.predictor.header.method

    @property
    def settings(self) -> dict[str, Any]:
        """The method's options, with the preset's values filled in."""
        return dict(self.predictor.header.settings)

    @property
    def classes(self) -> tuple[int, ...]:
        """The labels that it finds."""
        return self.predictor.header.classes

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each label that has one."""
        return dict(self.predictor.header.class_names)

    @property
    def threshold(self) -> float:
        """The probability that a class needs."""
        return self.predictor.header.threshold

    @property
    def device(self) -> str:
        """Where it runs, such as "CPU"."""
        return self.predictor.device.description

    @property
    def fingerprint(self) -> str:
        """A checksum that is equal for segmenters that were fitted alike."""
        # Other weights would have changed what was learned.
        header = self.predictor.header.model_dump_json(exclude={"weights"})
        return checksum(header, self.predictor.learned)

    def predict(
        self,
        image: ImageLike,
        *,
        channel_axis: ChannelAxis = "auto",
        pixel_size: PixelSizeLike = None,
    ) -> Any:
        """Segment a plane or a stack.

        In a stack that `fit` was given, a single structure is followed from its labelled planes.
        For that, pass the whole stack and not a part of it.

        Parameters
        ----------
        image : array or path
            An array is (..., height, width), with or without an axis of channels.
        channel_axis : int, None or "auto"
            The axis of channels. None for no channels; "auto" for where the file says, or else
            where the references had them.
        pixel_size : float or (height, width), optional
            In the unit that `fit` was given. With both known, the image is seen at the
            references' scale.

        Returns
        -------
        labels : array of integers
            Of the image's shape less its channels. A dask array gives a lazy dask array.

        Examples
        --------
        >>> from napari_fewshot import fit
        >>> from napari_fewshot.sample import coins
        >>> stack, labels = coins()
        >>> fit([(stack, labels)]).predict(stack[1:3]).shape
        (2, 256, 256)
        """
        opened = self._open(image, channel_axis, pixel_size)
        if is_dask(opened.array):
            from napari_fewshot.pipeline.lazy import predict_lazily

            return predict_lazily(self.predictor, opened)
        return self.pipeline().label_image(opened)

    def picture(
        self,
        image: ImageLike,
        *,
        channel_axis: ChannelAxis = "auto",
        pixel_size: PixelSizeLike = None,
    ) -> RGBImage:
        """Return an image with the contrast and the colours in which the network sees it.

        Parameters
        ----------
        image, channel_axis, pixel_size
            As for `predict`.

        Returns
        -------
        picture : array of uint8
            Of the labels' shape, with a last axis of red, green and blue. Padding is black.

        Examples
        --------
        >>> from napari_fewshot import fit
        >>> from napari_fewshot.sample import coins
        >>> stack, labels = coins()
        >>> fit([(stack, labels)]).picture(stack[1]).shape
        (256, 256, 3)
        """
        pipeline = self.pipeline()
        seen = pipeline.as_seen(self._open(image, channel_axis, pixel_size))
        picture = np.zeros((*seen.shape, 3), np.uint8)
        for plane in seen.planes():
            picture[plane.index] = pipeline.viewing(seen).view.picture(plane)
        return picture

    def adjusted(
        self, *, threshold: float | None = None, class_names: Mapping[int, str] | None = None
    ) -> "Segmenter":
        """Return a copy with another threshold or other names. They are saved with it.

        Parameters
        ----------
        threshold : float, optional
            The probability that a class needs, between 0 and 1. A higher one marks less.
        class_names : mapping of int to str, optional
            A name for each label, for tables and polygons.

        Returns
        -------
        segmenter : Segmenter

        Examples
        --------
        >>> from napari_fewshot import fit
        >>> from napari_fewshot.sample import coins
        >>> strict = fit([coins()]).adjusted(threshold=0.8, class_names={1: "coin"})
        >>> strict.threshold, strict.class_names
        (0.8, {1: 'coin'})
        """
        fields = dict(self.predictor.header)
        if threshold is not None:
            fields["threshold"] = threshold
        if class_names is not None:
            fields["class_names"] = class_names
        try:
            header = Header.model_validate(fields)
        except ValidationError as error:
            raise bad_option(error) from None
        return replace(self, predictor=replace(self.predictor, header=header))

    def save(self, path: PathLike) -> None:
        """Write this segmenter to a file, whole or not at all.

        Parameters
        ----------
        path : path
            Its usual suffix is `.fewshot`. It replaces an earlier segmenter, but no other file.

        Examples
        --------
        >>> from napari_fewshot import fit
        >>> from napari_fewshot.sample import coins
        >>> fit([coins()]).save("coins.fewshot")
        """
        header = self.predictor.header.model_dump(mode="json")
        write_archive(Path(path), header, self.predictor.learned)

    def pipeline(self) -> Pipeline:
        """Make a pipeline that works in this process."""
        return Pipeline(InProcess(self.predictor))

    def check(self, image: Image) -> None:
        """Raise if an image's channels cannot be those of the references."""
        header = self.predictor.header
        image.check_has_channels(self.predictor.settings.channels)
        check_band_names(image, header.band_names)
        if self._fits(image):
            return
        hint = " If its channels are on another axis, or it has none, say so with channel_axis."
        if image.source and image.source.set_name:
            hint = " To segment its files one by one, name them in place of their folder."
        raise FewshotError(
            f"An image of shape {tuple(image.array.shape)} has {image.channels} channels, "
            f"but the references have {header.channels}.{hint}"
        )

    def with_axes(self, image: Image, channel_axis: ChannelAxis = "auto") -> Image:
        """Put an image's channels where the user says or, if nothing does, as in the references."""
        if channel_axis != "auto":
            return image.with_channel_axis(channel_axis)
        if not image.has_guessed_axes:
            return image
        expected = self.predictor.header.channels
        if expected == 1 or image.channels == expected:
            return image
        usual = self._usual_channel_axis(image.array)
        is_there = usual is not None and image.array.shape[usual] == expected
        return image.with_channel_axis(usual) if is_there else image

    def _fits(self, image: Image) -> bool:
        """Grey, RGB and RGBA can stand in for one another."""
        header = self.predictor.header
        if image.channels == header.channels:
            return True
        is_rgba = image.channels == 4 and channel_count(image) == 3
        if is_rgba and header.channels == 3:
            return True
        return header.is_picture and (image.channels == 1 or image.is_rgb or is_rgba)

    def _usual_channel_axis(self, array: LazyArray) -> int | None:
        axis = self.predictor.header.channel_axis
        ndim = len(array.shape)
        return None if axis is None or ndim < 3 else max(axis, -ndim)

    def _open(
        self, image: ImageLike, channel_axis: ChannelAxis, pixel_size: PixelSizeLike
    ) -> Image:
        opened = as_image_or_array(image)
        if isinstance(opened, Image):
            opened = self.with_axes(opened, channel_axis)
        else:
            axis = self._usual_channel_axis(opened) if channel_axis == "auto" else channel_axis
            opened = Image.from_array(opened, axis)
        self.check(opened)
        return with_pixel_size(opened, pixel_size)
