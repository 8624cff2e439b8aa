"""Which axis holds the channels, and which two make a plane."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.errors import FewshotError

Index = tuple[int | slice, ...]

MIN_SIDE = 5
MAX_PLANE_PIXELS = 120_000_000
"""Read at once. A larger plane can only be tiled."""
MAX_TILED_PIXELS = 10_000_000_000


def find_channel_axis(image_shape: tuple[int, ...], labels_shape: tuple[int, ...]) -> int | None:
    """The axis that an image has and its labels lack."""
    if image_shape == labels_shape:
        return None
    axes = [axis for axis in range(len(image_shape)) if without(image_shape, axis) == labels_shape]
    if not axes:
        raise shape_mismatch(image_shape, labels_shape)
    if len(axes) > 1 and image_shape[axes[0]] > 1:
        raise FewshotError(
            f"With an image of shape {image_shape} and labels of shape {labels_shape}, "
            f"the channels could be on any of the axes {axes}. Say which with channel_axis."
        )
    return axes[0]


def check_plane_size(height: int, width: int, limit: int = MAX_PLANE_PIXELS) -> None:
    if height * width > limit:
        unless = (
            ", unless it is a tiled target in a TIFF or an OME-Zarr"
            if limit < MAX_TILED_PIXELS
            else ""
        )
        raise FewshotError(
            f"A plane of {height} x {width} is past the limit of {limit // 10**6:,} megapixels{unless}."
        )


def shape_mismatch(image_shape: tuple[int, ...], labels_shape: tuple[int, ...]) -> FewshotError:
    return FewshotError(
        f"The labels have shape {labels_shape}, but their image has shape {image_shape}."
    )


def from_the_end(axis: int | None, ndim: int) -> int | None:
    """So that it still holds with more axes in front."""
    return None if axis is None else axis % ndim - ndim


def without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(size for position, size in enumerate(shape) if position != axis % len(shape))


@dataclass(frozen=True, eq=False)
class Planes:
    """An array of any dimension, read one plane at a time.

    `plane_axes` count among the axes other than `channel_axis`, which are the axes of the labels.
    """

    array: Any
    channel_axis: int | None = None
    plane_axes: tuple[int, int] = (-2, -1)
    pixel_size: tuple[float, float] | None = None
    """Height and width, in metres."""

    def __post_init__(self) -> None:
        shape = tuple(self.array.shape)
        if self.array.dtype.kind not in "buif":
            raise FewshotError(
                f"An image must hold real numbers, but this one holds {self.array.dtype}."
            )
        if self.channel_axis is not None and not -len(shape) <= self.channel_axis < len(shape):
            raise FewshotError(
                f"An image of shape {shape} has no channel_axis {self.channel_axis}."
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

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of this image's labels."""
        shape = tuple(self.array.shape)
        return shape if self.channel_axis is None else without(shape, self.channel_axis)

    @property
    def plane_shape(self) -> tuple[int, int]:
        return self.shape[self.plane_axes[0]], self.shape[self.plane_axes[1]]

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else int(self.array.shape[self.channel_axis])

    def __len__(self) -> int:
        return math.prod(self.shape) // math.prod(self.shape[axis] for axis in self.plane_axes)

    def indices(self) -> Iterator[Index]:
        """Where each plane lies in an array of labels."""
        in_plane = {axis % len(self.shape) for axis in self.plane_axes}
        sizes = [1 if axis in in_plane else size for axis, size in enumerate(self.shape)]
        for position in np.ndindex(*sizes):
            yield tuple(slice(None) if axis in in_plane else at for axis, at in enumerate(position))

    def window(self, index: Index, box: tuple[slice, slice]) -> Index:
        """The index of some rows and columns of a plane."""
        parts = iter(box)
        return tuple(next(parts) if isinstance(at, slice) else at for at in index)

    def check_fits(self, labels: Any) -> None:
        if tuple(labels.shape) != self.shape:
            raise shape_mismatch(tuple(self.array.shape), tuple(labels.shape))

    def check_has(self, channels: Sequence[int] | None) -> None:
        if channels and max(channels) >= self.channels:
            raise FewshotError(
                f"There is no channel {max(channels)}: this image's are 0 to {self.channels - 1}."
            )

    def read(self, index: Index, channels: Sequence[int] | None = None) -> NDArray[Any]:
        """One plane or a window of it, as (height, width, channels)."""
        check_plane_size(
            *(
                len(range(n)[at])
                for n, at in zip(self.shape, index, strict=True)
                if isinstance(at, slice)
            )
        )
        self.check_has(channels)
        if self.channel_axis is None:
            return _load(self.array, index)[..., None]
        axis = self.channel_axis % len(self.array.shape)
        plane = _load(self.array, (*index[:axis], slice(None), *index[axis:]))
        plane = np.moveaxis(plane, sum(isinstance(part, slice) for part in index[:axis]), -1)
        return plane[..., list(channels)] if channels else plane


def _load(array: Any, index: Index) -> NDArray[Any]:
    """A masked array keeps its mask, also through dask."""
    part = array[index]
    loaded: NDArray[Any] = np.asanyarray(
        part.compute(scheduler="synchronous") if hasattr(part, "rechunk") else part
    )
    return loaded


class Channels:
    """Arrays of one shape, as one array with a last axis of channels. Only what is indexed is read."""

    def __init__(self, images: Sequence[Planes]) -> None:
        self._images = images
        self.shape = (*images[0].shape, sum(image.channels for image in images))
        self.dtype = np.result_type(*(image.array.dtype for image in images))

    def __getitem__(self, index: Index) -> NDArray[Any]:
        planes = [image.read(index[:-1]) for image in self._images]
        return join(planes, axis=-1)[..., index[-1]]


def join(arrays: Sequence[NDArray[Any]], axis: int = 0) -> NDArray[Any]:
    """Concatenate, and keep any masks."""
    module: Any = np.ma if any(map(np.ma.is_masked, arrays)) else np
    joined: NDArray[Any] = module.concatenate(arrays, axis)
    return joined
