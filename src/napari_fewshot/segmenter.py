"""Fit, predict, save and load: planes -> pictures -> method -> labels."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.archive import Arrays, read_archive, write_archive
from napari_fewshot.images.axes import Index, Planes, as_array, find_channel_axis
from napari_fewshot.images.contrast import Rendering, Window, render
from napari_fewshot.images.doubt import doubt_of, margins_of
from napari_fewshot.images.examples import Example, LabelKind, find_examples
from napari_fewshot.images.labels import Labels, decide, label_dtype
from napari_fewshot.images.references import collect_references
from napari_fewshot.methods import DEFAULT_METHOD, find_method
from napari_fewshot.methods.protocol import Scores
from napari_fewshot.progress import raise_if_cancelled, report
from napari_fewshot.settings import Settings

if TYPE_CHECKING:
    from napari_fewshot.backbones.device import Device

ChannelAxis = int | Literal["auto"] | None

# Grey, RGB and RGBA can stand in for one another.
_PICTURE_CHANNELS = {1, 3, 4}
# One call already fills the device; dask's threads would only multiply the memory.
_one_at_a_time = threading.Lock()


class _Header(BaseModel):
    """What a segmenter knows besides its method's arrays. Saved files hold it, so its fields are a format."""

    method: str
    settings: dict[str, Any]
    classes: tuple[PositiveInt, ...] = Field(min_length=1)
    channels: int
    channel_axis: int | None
    """Counted from the end, so that it fits a plane and a stack alike."""
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class PlaneResult:
    image: int
    """Its image's position among those given."""
    index: Index
    labels: Labels
    margins: NDArray[np.float32]
    """How far each cell of a grid over the plane is from another label, as a logit."""
    doubt: float
    """From 0 to 1; it ranks planes by their likely error."""
    points: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """The method's named points, as (row, column) in the plane's pixels."""


class Segmenter:
    """What `fit` and `load` return."""

    def __init__(self, header: _Header, settings: Settings, device: "Device", learned: Arrays) -> None:
        self._header, self._device, self._learned = header, device, learned
        self._model = find_method(header.method).model(settings, device, learned)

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
    def device(self) -> str:
        return self._device.description

    @property
    def batch_size(self) -> int:
        """How many planes the device takes at once."""
        return self._device.batch_size

    def predict(self, image: Any, *, channel_axis: ChannelAxis = "auto") -> Any:
        """Segment a plane or a stack.

        Parameters
        ----------
        image : array, (..., height, width), with or without a channel axis
        channel_axis : int, None or "auto"
            None for no channels; "auto" for where the references had them.

        Returns
        -------
        labels : integer array of the image's shape less its channels
            For a dask array, a lazy dask array.
        """
        planes = image if isinstance(image, Planes) else self._as_planes(as_array(image), channel_axis)
        if hasattr(planes.array, "rechunk"):
            return self._predict_lazily(planes)
        return self.predict_all([planes])[0]

    def predict_all(self, images: Sequence[Planes]) -> list[Labels]:
        """The labels of several images, whose planes share batches."""
        for planes in images:
            self.check(planes)
        labels = [np.zeros(planes.shape, label_dtype(self.classes)) for planes in images]
        total = sum(map(len, images))
        work = ((number, index) for number, planes in enumerate(images) for index in planes.indices())
        for done, result in enumerate(self.predict_planes(images, work), start=1):
            labels[result.image][result.index] = result.labels
            report("Segmenting planes", done, total)
        return labels

    def predict_planes(
        self, images: Sequence[Planes], work: Iterable[tuple[int, Index]], threshold: float = 0.5
    ) -> Iterator[PlaneResult]:
        """Segment the planes that `work` names by image and index, yielding each as it finishes.

        A class needs a probability above `threshold`. The images must have passed `check`.
        """
        work = iter(work)
        while batch := list(islice(work, self.batch_size)):
            raise_if_cancelled()
            renderings = [render(images[number].read(index), self._header.windows) for number, index in batch]
            for (number, index), rendering, scores in zip(batch, renderings, self._score(renderings), strict=True):
                shape = rendering.valid.shape
                logits = scores.logits - math.log(threshold / (1 - threshold))
                labels = decide(logits, self.classes, shape) * rendering.valid
                points = {name: shares * shape - 0.5 for name, shares in scores.points.items()}
                yield PlaneResult(number, index, labels, margins_of(logits), doubt_of(logits), points)

    def check(self, planes: Planes) -> None:
        """Raise if this image's channels cannot be those of the references."""
        _check_channels(planes, self._header.channels)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(Path(path), self._header.model_dump(mode="json"), self._learned)

    def _score(self, renderings: Sequence[Rendering]) -> list[Scores]:
        from napari_fewshot.backbones.device import explaining_out_of_memory

        nothing = Scores(np.full((len(self.classes), 1, 1), -100, np.float32))
        blank = [rendering.is_blank for rendering in renderings]
        pictures = [rendering.picture for rendering, skip in zip(renderings, blank, strict=True) if not skip]
        with _one_at_a_time, explaining_out_of_memory(self._device):
            scores = iter(self._model.score(pictures))
        return [nothing if skip else next(scores) for skip in blank]

    def _as_planes(self, array: Any, channel_axis: ChannelAxis) -> Planes:
        if channel_axis != "auto":
            return Planes(array, channel_axis)
        if self._header.channel_axis is None or array.ndim < 3:
            return Planes(array)
        planes = Planes(array, max(self._header.channel_axis, -array.ndim))
        hint = " If its channels are on another axis, or it has none, say so with channel_axis."
        _check_channels(planes, self._header.channels, hint)
        return planes

    def _predict_lazily(self, planes: Planes) -> Any:
        self.check(planes)
        array = planes.array
        array = array[..., None] if planes.channel_axis is None else np.moveaxis(array, planes.channel_axis, -1)
        whole = [*(axis % len(planes.shape) for axis in planes.plane_axes), len(planes.shape)]
        return array.rechunk({axis: -1 if axis in whole else self.batch_size for axis in range(array.ndim)}).map_blocks(
            lambda block: self.predict(Planes(block, -1, planes.plane_axes)),
            drop_axis=array.ndim - 1,
            meta=np.empty((0,) * len(planes.shape), label_dtype(self.classes)),
            name=f"fewshot-{uuid4().hex}",
        )


def fit(
    references: Iterable[tuple[Any, Any]],
    method: str = DEFAULT_METHOD,
    *,
    channel_axis: ChannelAxis = "auto",
    label_kind: LabelKind = "auto",
    **options: Any,
) -> Segmenter:
    """Learn to segment what the references' labels mark.

    Parameters
    ----------
    references : pairs of (image, labels)
        Planes or stacks. Labels are 0 for background and positive for classes. A stack's unpainted planes,
        and the masked pixels of a masked array, count as unknown.
    method : str
    channel_axis : int, None or "auto"
        "auto" takes the axis that an image has and its labels lack.
    label_kind : "auto", "classes", "objects", "scribbles" or "part"
        What the labels are. "auto" takes them for complete masks, of classes or of numbered objects.
    **options
        The method's settings, such as `preset` and `device`.
    """
    find_method(method).settings.checked(options)  # Before the slow imports.
    pairs = [_as_pair(reference, channel_axis) for reference in references]
    return fit_examples(find_examples(pairs, [label_kind] * len(pairs)), method, options)


def fit_examples(examples: Sequence[Example], method: str, options: Mapping[str, Any]) -> Segmenter:
    collected = collect_references(examples)
    richest = max((example.image for example in examples), key=lambda planes: planes.channels)
    for example in examples:
        _check_channels(example.image, richest.channels)

    settings, device = resolve_settings(method, options)
    from napari_fewshot.backbones.device import explaining_out_of_memory

    with explaining_out_of_memory(device):
        learned = find_method(method).model.learn(settings, device, collected.references)
    ndim = len(richest.array.shape)
    header = _Header(
        method=method,
        settings=settings.model_dump(mode="json"),
        classes=collected.classes,
        channels=richest.channels,
        channel_axis=None if richest.channel_axis is None else richest.channel_axis % ndim - ndim,
        windows=collected.windows,
    )
    return Segmenter(header, settings, device, learned)


def load(path: str | os.PathLike[str], **options: Any) -> Segmenter:
    """Open a saved segmenter. Options may set `device` and `cache_dir`, or say where the weights now are."""
    content, learned = read_archive(Path(path))
    try:
        header = _Header.model_validate(content)
    except ValidationError as error:
        raise FewshotError(f"{path} is a napari-fewshot file, but not a segmenter.") from error
    changeable = find_method(header.method).settings.LOCATIONS
    if fixed := [name for name in options if name not in changeable]:
        raise FewshotError(
            f"A saved segmenter's '{fixed[0]}' cannot be changed. Only these can: {', '.join(changeable)}."
        )
    settings, device = resolve_settings(header.method, header.settings | options)
    return Segmenter(
        header.model_copy(update={"settings": settings.model_dump(mode="json")}), settings, device, learned
    )


def resolve_settings(method: str, options: Mapping[str, Any]) -> tuple[Settings, "Device"]:
    """The device that the options ask for, and the full settings on it."""
    settings = find_method(method).settings.checked(options)
    report("Loading PyTorch")
    from napari_fewshot.backbones.device import choose_device
    from napari_fewshot.backbones.triton_guard import bind_triton_to_its_own_llvm

    bind_triton_to_its_own_llvm()  # Before a method imports torchvision.
    device = choose_device(settings.device)
    return settings.with_preset(on_cuda=device.is_cuda), device


def _as_pair(reference: Any, channel_axis: ChannelAxis) -> tuple[Planes, Any]:
    if not isinstance(reference, tuple | list) or len(reference) != 2:
        raise FewshotError("References are a list of pairs: fit([(image, labels), ...]).")
    image, labels = reference[0], as_array(reference[1])
    if isinstance(image, Planes):
        return image, labels
    image = as_array(image)
    if channel_axis == "auto":
        return Planes(image, find_channel_axis(tuple(image.shape), tuple(labels.shape))), labels
    return Planes(image, channel_axis), labels


def _check_channels(planes: Planes, expected: int, hint: str = "") -> None:
    if planes.channels != expected and not {planes.channels, expected} <= _PICTURE_CHANNELS:
        raise FewshotError(
            f"An image of shape {tuple(planes.array.shape)} has {planes.channels} channels, but the references have "
            f"{expected}.{hint}"
        )
