"""The segmenter that users hold: it predicts, and can be adjusted and saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_fewshot.core.arrays import LazyArray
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
from napari_fewshot.pipeline.executor import InProcess
from napari_fewshot.pipeline.header import Header
from napari_fewshot.pipeline.predictor import Predictor
from napari_fewshot.pipeline.references import ReferenceFiles
from napari_fewshot.pipeline.run import Pipeline

_PICTURE_CHANNELS = {1, 3, 4}
"""Grey, RGB and RGBA can stand in for one another."""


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
        return f"<Segmenter {self.method} ({preset}), classes {self.classes}, on {self.device}>"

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

        Parameters
        ----------
        image : array or path
            An array is (..., height, width), with or without an axis of channels.
        channel_axis : int, None or "auto"
            An array's axis of channels. None for no channels; "auto" for where the references
            had them.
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
        opened = as_image_or_array(image)
        if not isinstance(opened, Image):
            opened = self._name_axes(opened, channel_axis)
        opened = with_pixel_size(opened, pixel_size)
        self.check(opened)
        if is_dask(opened.array):
            from napari_fewshot.pipeline.lazy import predict_lazily

            return predict_lazily(self.predictor, opened)
        return self.pipeline().label_image(opened)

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
        expected = self.predictor.header.channels
        hint = " If these are planes, its file names their axis wrongly." if expected == 1 else ""
        check_channels(image, expected, hint)
        image.check_has_channels(self.predictor.settings.channels)

    def _name_axes(self, array: LazyArray, channel_axis: ChannelAxis) -> Image:
        if channel_axis != "auto":
            return Image.from_array(array, channel_axis)
        header = self.predictor.header
        ndim = len(array.shape)
        if header.channel_axis is None or ndim < 3:
            return Image.from_array(array)
        image = Image.from_array(array, max(header.channel_axis, -ndim))
        hint = " If its channels are on another axis, or it has none, say so with channel_axis."
        check_channels(image, header.channels, hint)
        return image


def check_channels(image: Image, expected: int, hint: str = "") -> None:
    """Raise unless an image has the expected channels, or ones that can stand in for them."""
    if image.channels != expected and not {image.channels, expected} <= _PICTURE_CHANNELS:
        raise FewshotError(
            f"An image of shape {tuple(image.array.shape)} has {image.channels} channels, "
            f"but the references have {expected}.{hint}"
        )
