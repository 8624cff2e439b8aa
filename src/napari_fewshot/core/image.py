"""The one type for an image, be it a photo, a stack or a scene, in memory or in a file."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from napari_fewshot.core.arrays import LazyArray, PlaneShape, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import Geometry
from napari_fewshot.core.identity import content_digest
from napari_fewshot.core.limits import MAX_TILED_PIXELS, MIN_SIDE, check_plane_size
from napari_fewshot.core.orientation import (
    BACKWARDS,
    SECTIONS,
    Direction,
    Section,
    is_along,
    section_of,
)
from napari_fewshot.core.region import Box, Region

AxisName = Literal["t", "z", "y", "x", "c", "q"]
"""Time, depth, a plane's rows and columns, channels, and a stack axis of unknown meaning."""
PixelSize = tuple[float, float]
"""A pixel's height and width, in metres."""


class Axis(NamedTuple):
    """What one axis of an image means."""

    name: AxisName
    spacing: float | None = None
    """From one step to the next, in metres or, for time, in seconds. None where unknown."""


@dataclass(frozen=True)
class Source:
    """The file that an image came from."""

    path: Path
    files: tuple[Path, ...]
    """All that hold its pixels: one, the members of a multi-file image, or a Zarr's chunks."""
    set_name: Path | None = None
    """For files that are also images by themselves, such as DICOM slices: what to call them all."""

    @property
    def name(self) -> Path:
        """What messages, tables and results call the image."""
        return self.set_name or self.path

    def apart(self) -> list["Source"]:
        """List the files of a set as images of their own."""
        return [Source(file, (file,)) for file in self.files] if self.set_name else [self]


@dataclass(frozen=True, eq=False)
class Image:
    """Pixels with named axes. They are read a `Region` at a time, and only when asked for."""

    levels: tuple[LazyArray, ...]
    """The pyramid, finest first. Its levels differ only in height and width."""
    axes: tuple[Axis, ...]
    """One for each axis of the pixels. "y" comes before "x"."""
    is_rgb: bool = False
    """Whether it has three channels that may be colours. False if they are declared otherwise."""
    geometry: Geometry | None = None
    source: Source | None = None
    note: str | None = None
    """What the user should know of how its file was read, such as a part that was left out."""
    directions: tuple[Direction | None, ...] = ()
    """Where each axis of the labels leads in the patient or on the map. Empty if unknown."""
    has_guessed_axes: bool = False
    """Whether its file leaves open which axis, if any, holds channels."""
    band_names: tuple[str, ...] = ()
    """Of a scene that has a file for each band."""

    def __post_init__(self) -> None:
        shape = tuple(self.array.shape)
        if self.array.dtype.kind not in "buif":
            raise FewshotError(
                f"An image must hold real numbers, but this one holds {self.array.dtype}."
            )
        if len(self.shape) < 2 or 0 in shape:
            raise FewshotError(f"An image of shape {shape} has no plane to segment.")
        height, width = self.plane_shape
        if min(height, width) < MIN_SIDE:
            raise FewshotError(
                f"An image of shape {shape} has planes of only {height} x {width} pixels. "
                "If one of its axes holds channels, say which with channel_axis."
            )
        check_plane_size(height, width, MAX_TILED_PIXELS)

    @classmethod
    def from_array(
        cls, array: LazyArray, channel_axis: int | None = None, plane_axes: Sequence[int] = (-2, -1)
    ) -> "Image":
        """Name an array's axes. `plane_axes` count among those other than `channel_axis`."""
        shape = tuple(array.shape)
        if channel_axis is not None and not -len(shape) <= channel_axis < len(shape):
            raise FewshotError(f"An image of shape {shape} has no channel_axis {channel_axis}.")
        axes = [Axis("q")] * (len(shape) if channel_axis is None else len(shape) - 1)
        if len(axes) >= 2:
            axes[plane_axes[0]] = Axis("y")
            axes[plane_axes[1]] = Axis("x")
        if channel_axis is not None:
            axes.insert(channel_axis % len(shape), Axis("c"))
        is_rgb = channel_axis is not None and shape[channel_axis] == 3
        return cls((array,), tuple(axes), is_rgb)

    @property
    def array(self) -> LazyArray:
        """The pixels at full resolution."""
        return self.levels[0]

    @cached_property
    def channel_axis(self) -> int | None:
        """The axis of the pixels that holds the channels."""
        names = [axis.name for axis in self.axes]
        return names.index("c") if "c" in names else None

    @property
    def channels(self) -> int:
        """The number of channels."""
        return 1 if self.channel_axis is None else int(self.array.shape[self.channel_axis])

    @property
    def label_axes(self) -> tuple[Axis, ...]:
        """The axes of this image's labels: all but the channels."""
        return tuple(axis for axis in self.axes if axis.name != "c")

    @cached_property
    def shape(self) -> Shape:
        """The shape of this image's labels."""
        return self._sizes("tzqyx")

    @cached_property
    def stack_shape(self) -> Shape:
        """The number of planes along each stack axis."""
        return self._sizes("tzq")

    @cached_property
    def plane_shape(self) -> PlaneShape:
        """The height and the width of a plane."""
        height, width = self._sizes("yx")
        return height, width

    @cached_property
    def plane_axes(self) -> tuple[int, int]:
        """The axes of the labels that make a plane."""
        names = [axis.name for axis in self.label_axes]
        return names.index("y"), names.index("x")

    @property
    def plane_count(self) -> int:
        """The number of planes."""
        return math.prod(self.stack_shape)

    @property
    def pixel_size(self) -> PixelSize | None:
        """A pixel's height and width, if both are known."""
        height, width = (self.label_axes[axis].spacing for axis in self.plane_axes)
        return (height, width) if height and width else None

    @property
    def plane_directions(self) -> tuple[Direction | None, ...]:
        """Where a plane's rows and columns lead, if that is known."""
        return tuple(self.directions[axis] for axis in self.plane_axes) if self.directions else ()

    @property
    def section(self) -> Section | None:
        """How its planes cut the patient, if that is known."""
        return section_of(self.plane_directions)

    @property
    def is_map(self) -> bool:
        """Whether it is known to lie on a map."""
        return any(is_along(direction, "north") for direction in self.directions)

    @property
    def is_at_hand(self) -> bool:
        """Whether any plane is cheap to read. A user's lazy array may compute each one."""
        return isinstance(self.array, np.ndarray) or self.source is not None

    @property
    def runs_backwards(self) -> tuple[bool, ...]:
        """For each stack axis, whether it is stored against the patient's order."""
        directions = self.directions or (None,) * len(self.shape)
        return tuple(
            way in BACKWARDS for axis, way in enumerate(directions) if axis not in self.plane_axes
        )

    def in_order(self, position: tuple[int, ...]) -> tuple[int, ...]:
        """Count a plane's position in the patient's order, or undo that."""
        steps = zip(position, self.stack_shape, self.runs_backwards, strict=True)
        return tuple(size - 1 - at if is_backwards else at for at, size, is_backwards in steps)

    @cached_property
    def identity(self) -> str:
        """A checksum of the content: of the image's files, or else of its pixels."""
        if self.source:
            return content_digest(self.source.files)
        digest = hashlib.sha256(f"{self.array.shape} {self.array.dtype}".encode())
        for plane in self.planes():
            for block in plane.blocks():
                digest.update(block.read().tobytes())
        return digest.hexdigest()

    def with_pixel_size(self, pixel_size: PixelSize) -> "Image":
        """Return this image with another pixel size."""
        sizes = {"y": pixel_size[0], "x": pixel_size[1]}
        axes = tuple(Axis(name, sizes.get(name, spacing)) for name, spacing in self.axes)
        return replace(self, axes=axes)

    def with_channel_axis(self, channel_axis: int | None) -> "Image":
        """Return this image with its channels on another axis, or with none."""
        count = len(self.axes)
        if self.channel_axis in (channel_axis, channel_axis and channel_axis + count):
            return self
        named = Image.from_array(self.array, channel_axis)
        # An axis keeps its meaning, such as time, unless it becomes the channels or the plane's.
        axes = tuple(
            old if old.name == new.name or (new.name == "q" and old.name in "tz") else new
            for old, new in zip(self.axes, named.axes, strict=True)
        )
        return replace(named, axes=axes, source=self.source, note=self.note)

    def in_section(self, section: Section | None) -> "Image":
        """Return this volume cut into other planes. Any other image stays as it is."""
        spatial = [axis for axis, direction in enumerate(self.directions) if direction]
        if section in (None, self.section) or len(spatial) != 3:
            return self
        assert section is not None
        across = next(
            axis
            for axis in spatial
            if not any(is_along(self.directions[axis], way) for way in SECTIONS[section])
        )
        for axis in spatial:
            if axis != across and self.shape[axis] < MIN_SIDE:
                raise FewshotError(
                    f"Its {self.shape[axis]} {self.section} slices are too few "
                    f"to be cut into {section} planes, as the references are."
                )
        return self._cut(spatial, across)

    def cut_across(self, axis: int | None) -> "Image":
        """Return this volume with another axis as its depth. Any other image stays as it is."""
        is_volume = len(self.shape) == 3 and all(each.name != "t" for each in self.axes)
        if axis not in self.plane_axes or not is_volume or min(self.shape) < MIN_SIDE:
            return self
        assert axis is not None
        return self._cut([0, 1, 2], axis)

    def _cut(self, spatial: Sequence[int], across: int) -> "Image":
        axes = list(self.label_axes)
        plane_names: list[AxisName] = ["y", "x"]
        for axis in spatial:
            axes[axis] = Axis("z" if axis == across else plane_names.pop(0), axes[axis].spacing)
        if self.channel_axis is not None:
            axes.insert(self.channel_axis, Axis("c"))
        return replace(self, axes=tuple(axes))

    def plane(self, position: tuple[int, ...] = (), level: int = 0) -> Region:
        """Return the region of one whole plane."""
        height, width = self._sizes("yx", level) if level else self.plane_shape
        return Region(self, position, Box(0, 0, height, width), level)

    def planes(self) -> Iterator[Region]:
        """Yield every plane, along the last stack axis first."""
        return (self.plane(position) for position in np.ndindex(*self.stack_shape))

    def check_fits(self, labels: LazyArray) -> None:
        """Raise unless `labels` have the shape of this image's labels."""
        if tuple(labels.shape) != self.shape:
            raise shape_mismatch(tuple(self.array.shape), tuple(labels.shape))

    def check_has_channels(self, channels: Sequence[int] | None) -> None:
        """Raise unless this image has all of these channels."""
        if channels and max(channels) >= self.channels:
            raise FewshotError(
                f"There is no channel {max(channels)}: this image's are 0 to {self.channels - 1}."
            )

    def _sizes(self, names: str, level: int = 0) -> Shape:
        sizes = zip(self.axes, self.levels[level].shape, strict=True)
        return tuple(int(size) for axis, size in sizes if axis.name in names)


def find_channel_axis(image_shape: Shape, labels_shape: Shape) -> int | None:
    """Return the axis that an image has and its labels lack."""
    if image_shape == labels_shape:
        return None
    axes = [
        axis
        for axis in range(len(image_shape))
        if image_shape[:axis] + image_shape[axis + 1 :] == labels_shape
    ]
    if not axes:
        raise shape_mismatch(image_shape, labels_shape)
    if len(axes) > 1 and image_shape[axes[0]] > 1:
        raise FewshotError(
            f"With an image of shape {image_shape} and labels of shape {labels_shape}, "
            f"the channels could be on any of the axes {axes}. Say which with channel_axis."
        )
    return axes[0]


def shape_mismatch(image_shape: Shape, labels_shape: Shape) -> FewshotError:
    """Make the error for labels that do not fit their image."""
    return FewshotError(
        f"The labels have shape {labels_shape}, but their image has shape {image_shape}."
    )
