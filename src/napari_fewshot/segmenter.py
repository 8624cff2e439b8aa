"""Fit, predict, save and load: planes -> pictures -> method -> labels."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from napari_fewshot.arguments import ChannelAxis, PixelSize, as_image, as_pair, with_pixel_size
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.features.importing import importing_libraries
from napari_fewshot.images.axes import Planes, from_the_end
from napari_fewshot.images.contrast import Window
from napari_fewshot.images.examples import Example, LabelKind, find_examples
from napari_fewshot.images.labels import Labels, label_dtype
from napari_fewshot.images.mixing import Mixing
from napari_fewshot.images.references import collect_references
from napari_fewshot.images.scale import Scale, cut_large_examples, typical_scale
from napari_fewshot.io.archive import Arrays, checksum, read_archive, write_archive
from napari_fewshot.lazy import predict_lazily
from napari_fewshot.methods import DEFAULT_METHOD, find_method
from napari_fewshot.methods.protocol import Model
from napari_fewshot.methods.settings import Settings, bad_option
from napari_fewshot.predictor import Predictor

if TYPE_CHECKING:
    from napari_fewshot.features.device import Device

# Grey, RGB and RGBA can stand in for one another.
_PICTURE_CHANNELS = {1, 3, 4}


class _Header(BaseModel):
    """What a segmenter knows besides its method's arrays. Saved files hold it, so its fields are a format."""

    method: str
    settings: dict[str, Any]
    classes: tuple[PositiveInt, ...] = Field(min_length=1)
    channels: int
    channel_axis: int | None
    """Counted from the end, so that it fits a plane and a stack alike."""
    windows: tuple[Window, ...]
    scale: Scale | None = None
    mixing: Mixing | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    class_names: dict[int, str] = {}


class Segmenter:
    """What `fit` and `load` return."""

    def __init__(
        self,
        header: _Header,
        settings: Settings,
        device: "Device",
        learned: Arrays,
        model: Model | None = None,
    ) -> None:
        self._header, self._device, self._learned = header, device, learned
        model = model or find_method(header.method).model(settings, device, learned)
        self.predictor = Predictor(
            model,
            device,
            settings,
            header.classes,
            header.windows,
            header.mixing,
            header.scale,
            header.threshold,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """For a cluster, whose workers each choose their own device."""
        machine = {name: getattr(self.predictor.settings, name) for name in Settings.LOCATIONS}
        return _restore, (self._header, dict(self._learned), machine)

    def __repr__(self) -> str:
        return f"<Segmenter {self.method} ({self.settings['preset']}), classes {self.classes}, on {self.device}>"

    @property
    def method(self) -> str:
        return self._header.method

    @property
    def settings(self) -> dict[str, Any]:
        """The method's options, with the preset's values filled in."""
        return dict(self._header.settings)

    @property
    def classes(self) -> tuple[int, ...]:
        return self._header.classes

    @property
    def class_names(self) -> dict[int, str]:
        return dict(self._header.class_names)

    @property
    def threshold(self) -> float:
        """The probability that a class needs."""
        return self._header.threshold

    @property
    def device(self) -> str:
        return self._device.description

    @property
    def fingerprint(self) -> str:
        """Equal for segmenters that were fitted alike."""
        return checksum(self._header.model_dump_json(), self._learned)

    def adjusted(
        self, *, threshold: float | None = None, class_names: Mapping[int, str] | None = None
    ) -> "Segmenter":
        """A copy with another threshold or other names. They are saved with it."""
        changes = {"threshold": threshold, "class_names": class_names}
        try:
            header = _Header.model_validate(
                dict(self._header) | {k: v for k, v in changes.items() if v is not None}
            )
        except ValidationError as error:
            raise bad_option(error) from None
        return Segmenter(
            header, self.predictor.settings, self._device, self._learned, self.predictor.model
        )

    def predict(
        self, image: Any, *, channel_axis: ChannelAxis = "auto", pixel_size: PixelSize = None
    ) -> Any:
        """Segment a plane or a stack.

        Parameters
        ----------
        image : array, (..., height, width), with or without a channel axis; or a file
        channel_axis : int, None or "auto"
            None for no channels; "auto" for where the references had them.
        pixel_size : float or (height, width), optional
            In the unit that `fit` was given. With both known, the image is seen at the references' scale.

        Returns
        -------
        labels : integer array of the image's shape less its channels
            For a dask array, a lazy dask array.
        """
        image = as_image(image)
        planes = with_pixel_size(
            image if isinstance(image, Planes) else self._as_planes(image, channel_axis), pixel_size
        )
        if hasattr(planes.array, "rechunk"):
            self.check(planes)
            return predict_lazily(self, planes)
        return self.predict_all([planes])[0]

    def predict_all(self, images: Sequence[Planes]) -> list[Labels]:
        """The labels of several images, whose planes share batches."""
        for planes in images:
            self.check(planes)
        labels = [np.zeros(planes.shape, label_dtype(self.classes)) for planes in images]
        total = sum(map(len, images))
        work = (
            (number, index) for number, planes in enumerate(images) for index in planes.indices()
        )
        for done, result in enumerate(self.predictor.predict_planes(images, work), start=1):
            labels[result.image][result.index] = result.labels
            report("Segmenting planes", done, total)
        return labels

    def check(self, planes: Planes) -> None:
        """Raise if this image's channels cannot be those of the references."""
        hint = (
            " If these are planes, its file names their axis wrongly."
            if self._header.channels == 1
            else ""
        )
        _check_channels(planes, self._header.channels, hint)
        planes.check_has(self.predictor.settings.channels)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(Path(path), self._header.model_dump(mode="json"), self._learned)

    def _as_planes(self, array: Any, channel_axis: ChannelAxis) -> Planes:
        if channel_axis != "auto":
            return Planes(array, channel_axis)
        if self._header.channel_axis is None or array.ndim < 3:
            return Planes(array)
        planes = Planes(array, max(self._header.channel_axis, -array.ndim))
        hint = " If its channels are on another axis, or it has none, say so with channel_axis."
        _check_channels(planes, self._header.channels, hint)
        return planes


def fit(
    references: Iterable[tuple[Any, Any]],
    method: str = DEFAULT_METHOD,
    *,
    channel_axis: ChannelAxis = "auto",
    label_kind: LabelKind = "auto",
    pixel_size: PixelSize = None,
    **options: Any,
) -> Segmenter:
    """Learn to segment what the references' labels mark.

    Parameters
    ----------
    references : pairs of (image, labels)
        Planes or stacks, as arrays or files. Labels are 0 for background and positive for classes. A stack's
        unpainted planes, and the masked pixels of a masked array, count as unknown.
    method : str
    channel_axis : int, None or "auto"
        "auto" takes the axis that an image has and its labels lack.
    label_kind : "auto", "classes", "objects", "scribbles" or "part"
        What the labels are. "auto" takes them for complete masks, of classes or of numbered objects.
    pixel_size : float or (height, width), optional
        Of the references. Use metres if the segmenter will also get files that state theirs.
    **options
        The method's settings, such as `preset` and `device`.
    """
    find_method(method).settings.checked(options)  # Before the slow imports.
    references = list(references)
    if not all(isinstance(each, tuple | list) and len(each) == 2 for each in references):
        raise FewshotError("References are a list of pairs: fit([(image, labels), ...]).")
    pairs = [as_pair(image, labels, channel_axis, pixel_size) for image, labels in references]
    return fit_examples(find_examples(pairs, [label_kind] * len(pairs)), method, options)


def fit_examples(examples: Sequence[Example], method: str, options: Mapping[str, Any]) -> Segmenter:
    asked = find_method(method).settings.checked(options)
    if asked.tiling != "whole":
        examples = cut_large_examples(examples)
    collected = collect_references(examples, asked.channels)
    richest = max((example.image for example in examples), key=lambda planes: planes.channels)
    for example in examples:
        _check_channels(example.image, richest.channels)

    settings, device = resolve_settings(method, options)
    from napari_fewshot.features.device import explaining_out_of_memory

    with explaining_out_of_memory(device):
        learned = find_method(method).model.learn(settings, device, collected.references)
    header = _Header(
        method=method,
        settings=settings.model_dump(mode="json"),
        classes=collected.classes,
        channels=richest.channels,
        channel_axis=from_the_end(richest.channel_axis, len(richest.array.shape)),
        windows=collected.windows,
        mixing=collected.mixing,
        scale=typical_scale(examples),
    )
    return Segmenter(header, settings, device, learned)


def load(path: str | os.PathLike[str], **options: Any) -> Segmenter:
    """Open a saved segmenter. Options may set `device`, `cache_dir` and `tiling`, or say where the weights now are."""
    content, learned = read_archive(Path(path))
    try:
        header = _Header.model_validate(content)
    except ValidationError as error:
        raise FewshotError(f"{path} is a napari-fewshot file, but not a segmenter.") from error
    changeable = (*find_method(header.method).settings.LOCATIONS, "tiling")
    if fixed := [name for name in options if name not in changeable]:
        raise FewshotError(
            f"A saved segmenter's '{fixed[0]}' cannot be changed. Only these can: {', '.join(changeable)}."
        )
    return _restore(header, learned, options)


def _restore(header: _Header, learned: Arrays, options: dict[str, Any]) -> Segmenter:
    earlier = find_method(header.method).settings.BEFORE_THEY_EXISTED
    settings, device = resolve_settings(header.method, {**earlier, **header.settings, **options})
    return Segmenter(
        header.model_copy(update={"settings": settings.model_dump(mode="json")}),
        settings,
        device,
        learned,
    )


def resolve_settings(method: str, options: Mapping[str, Any]) -> tuple[Settings, "Device"]:
    """The device that the options ask for, and the full settings on it."""
    settings = find_method(method).settings.checked(options)
    report("Loading PyTorch")
    with importing_libraries():
        from napari_fewshot.features.device import choose_device

        find_method(method).model  # noqa: B018 (it imports the method's libraries)
    device = choose_device(settings.device)
    return settings.with_preset(on_cuda=device.is_cuda), device


def _check_channels(planes: Planes, expected: int, hint: str = "") -> None:
    if planes.channels != expected and not {planes.channels, expected} <= _PICTURE_CHANNELS:
        raise FewshotError(
            f"An image of shape {tuple(planes.array.shape)} has {planes.channels} channels, but the references have "
            f"{expected}.{hint}"
        )
