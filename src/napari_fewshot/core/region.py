"""The one address of anything in an image: a box on one of its planes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Index, LazyArray, Mask, PlaneShape
from napari_fewshot.core.limits import check_plane_size

if TYPE_CHECKING:
    from napari_fewshot.core.image import Image

BLOCK_SIDE = 1024
"""A large plane is segmented, stored and reviewed in squares of this many pixels a side."""


class Box(NamedTuple):
    """A rectangle of pixels. As in a slice, `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> PlaneShape:
        """The height and the width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns, to index a plane with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @classmethod
    def around(cls, mask: Mask) -> "Box":
        """Return the smallest box that holds all of a mask, which must not be empty."""
        rows = np.flatnonzero(mask.any(axis=1))
        columns = np.flatnonzero(mask.any(axis=0))
        return cls(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)

    def intersection(self, other: "Box") -> "Box | None":
        """Return the part that both boxes cover, if there is one."""
        shared = Box(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )
        return shared if min(shared.shape) > 0 else None

    def union(self, other: "Box") -> "Box":
        """Return the smallest box that holds both."""
        return Box(
            min(self.top, other.top),
            min(self.left, other.left),
            max(self.bottom, other.bottom),
            max(self.right, other.right),
        )

    def relative_to(self, outer: "Box") -> "Box":
        """Return this box as counted from the top left corner of `outer`."""
        return self.shifted(-outer.top, -outer.left)

    def shifted(self, down: int, across: int) -> "Box":
        """Return this box moved by some rows and columns."""
        return Box(self.top + down, self.left + across, self.bottom + down, self.right + across)


@dataclass(frozen=True)
class Region:
    """A box on one plane of an image. It holds no pixels, and can be a key."""

    image: "Image"
    position: tuple[int, ...]
    """Where the plane lies on each stack axis, such as (t, z). Empty for a single plane."""
    box: Box
    level: int = 0
    """The pyramid level, in whose pixels the box is counted. 0 is the finest."""

    @property
    def shape(self) -> PlaneShape:
        """The height and the width."""
        return self.box.shape

    @property
    def plane(self) -> "Region":
        """The whole plane that this region lies on."""
        return self.image.plane(self.position, self.level)

    @property
    def is_whole_plane(self) -> bool:
        """Whether the box covers its plane."""
        return self == self.plane

    @property
    def plane_number(self) -> int:
        """The plane's number, counted along the last stack axis first."""
        return int(np.ravel_multi_index(self.position, self.image.stack_shape))

    @property
    def index(self) -> Index:
        """Where this region lies in an array of the image's labels."""
        index: list[int | slice] = list(self.position)
        for axis, span in zip(self.image.plane_axes, self.box.slices, strict=True):
            index.insert(axis, span)
        return tuple(index)

    def with_box(self, box: Box) -> "Region":
        """Return another box on the same plane."""
        return Region(self.image, self.position, box, self.level)

    def grown_to(self, shape: PlaneShape) -> "Region":
        """Return this region widened evenly to at least `shape`, as far as its plane allows."""
        plane_height, plane_width = self.plane.shape
        top, bottom = _grow(self.box.top, self.box.bottom, shape[0], plane_height)
        left, right = _grow(self.box.left, self.box.right, shape[1], plane_width)
        return self.with_box(Box(top, left, bottom, right))

    def middle(self, shape: PlaneShape) -> "Region":
        """Return a box of `shape` around this region's centre, as far as its plane allows."""
        row = (self.box.top + self.box.bottom) // 2
        column = (self.box.left + self.box.right) // 2
        return self.with_box(Box(row, column, row + 1, column + 1)).grown_to(shape)

    def at_level(self, level: int) -> "Region":
        """Return the same part of the plane on another level of the pyramid."""
        if level == self.level:
            return self
        plane = self.image.plane(self.position, level)
        scale = np.tile(np.divide(plane.shape, self.plane.shape), 2)
        return plane.with_box(Box(*np.rint(scale * self.box).astype(int).tolist()))

    def coarsened(self, min_side: int) -> "Region":
        """Return this region on the coarsest level that leaves it `min_side` pixels each way."""
        coarser = map(self.at_level, range(len(self.image.levels) - 1, self.level, -1))
        return next((region for region in coarser if min(region.shape) >= min_side), self)

    def cut(self, shape: PlaneShape) -> list["Region"]:
        """Cut this region into pieces of `shape`, row by row. Those at its edges are smaller."""
        box = self.box
        pieces = []
        for top in range(box.top, box.bottom, shape[0]):
            for left in range(box.left, box.right, shape[1]):
                bottom = min(top + shape[0], box.bottom)
                right = min(left + shape[1], box.right)
                pieces.append(self.with_box(Box(top, left, bottom, right)))
        return pieces

    def blocks(self) -> Iterator["Region"]:
        """Yield the blocks of the plane's fixed grid that this region touches, row by row."""
        return map(self.with_box, self.block_boxes())

    def block_boxes(self) -> Iterator[Box]:
        """Yield the boxes of `blocks`."""
        height, width = self.plane.shape if self.level else self.image.plane_shape
        box = self.box
        for top in range(box.top // BLOCK_SIDE * BLOCK_SIDE, box.bottom, BLOCK_SIDE):
            for left in range(box.left // BLOCK_SIDE * BLOCK_SIDE, box.right, BLOCK_SIDE):
                yield Box(top, left, min(top + BLOCK_SIDE, height), min(left + BLOCK_SIDE, width))

    def read(self, channels: Sequence[int] | None = None) -> Array:
        """Read the pixels, as (height, width, channels). Those without data may be masked."""
        check_plane_size(*self.shape)
        self.image.check_has_channels(channels)
        array = self.image.levels[self.level]
        channel_axis = self.image.channel_axis
        if channel_axis is None:
            return load(array, self.index)[..., None]
        before = self.index[:channel_axis]
        after = self.index[channel_axis:]
        pixels = load(array, (*before, slice(None), *after))
        plane_axes_before = [part for part in before if isinstance(part, slice)]
        pixels = np.moveaxis(pixels, len(plane_axes_before), -1)
        return pixels[..., list(channels)] if channels else pixels


def load(array: LazyArray, index: Index) -> Array:
    """Read a part of any array into memory. A masked array keeps its mask, also through dask."""
    part = array[index]
    if is_dask(part):
        part = part.compute(scheduler="synchronous")
    loaded: Array = np.asanyarray(part)
    return loaded


def is_dask(array: object) -> bool:
    """Tell a dask array, without importing dask."""
    return hasattr(array, "rechunk")


def _grow(start: int, stop: int, wanted: int, size: int) -> tuple[int, int]:
    length = min(max(stop - start, wanted), size)
    start = min(max((start + stop - length) // 2, 0), size - length)
    return start, start + length
