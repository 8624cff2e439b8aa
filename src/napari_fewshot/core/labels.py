"""Check, resize and decide labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array, Floats, Labels, Mask, PlaneShape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.region import Box

_MAX_LABEL = 2**53


def label_dtype(classes: Iterable[int]) -> np.dtype[Any]:
    """Return the smallest unsigned type that holds these classes."""
    return np.min_scalar_type(max(classes, default=0))


def as_labels(values: Array) -> Labels:
    """Return values as labels of the smallest type, or raise if they cannot be labels.

    Masked pixels become background.
    """
    values = np.ma.filled(values, 0)
    if values.dtype.kind not in "buif":
        raise FewshotError(f"Labels must be whole numbers, but these hold {values.dtype}.")
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise FewshotError("Labels must be whole numbers, but these hold fractions or NaN.")
    if values.min() < 0:
        raise FewshotError(
            f"Labels are 0 for background and positive for classes, but these hold {values.min()}."
        )
    if values.max() > _MAX_LABEL:
        raise FewshotError(f"Labels go up to {_MAX_LABEL:,}, but these hold {values.max()}.")
    return values.astype(label_dtype([int(values.max())]), copy=False)


def classes_in(planes: Iterable[Array]) -> tuple[int, ...]:
    """Return the positive values in some labels, in ascending order."""
    values = {int(value) for plane in planes for value in np.unique(plane[plane > 0])}
    return tuple(sorted(values))


def logits_to_labels(logits: Floats, classes: Sequence[int], shape: PlaneShape) -> Labels:
    """Give each pixel of `shape` the class with the highest logit, or 0 where none is positive."""
    labels = np.zeros(shape, label_dtype(classes))
    highest = np.zeros(shape, np.float32)
    for value, grid in zip(classes, logits, strict=True):
        upsampled = upsample(grid, shape)
        labels[upsampled > highest] = value
        np.maximum(highest, upsampled, out=highest)
    return labels


def upsample(grid: Array, shape: PlaneShape, part: Box | None = None) -> Array:
    """Stretch a grid bilinearly to `shape`. With `part`, compute only that box of the result."""
    part = part or Box(0, 0, *shape)
    if grid.shape == shape:
        return grid[part.slices]
    row_step = grid.shape[0] / shape[0]
    column_step = grid.shape[1] / shape[1]
    source_box = (
        part.left * column_step,
        part.top * row_step,
        min(part.right * column_step, grid.shape[1]),
        min(part.bottom * row_step, grid.shape[0]),
    )
    height, width = part.shape
    picture = PIL.Image.fromarray(grid)
    return np.asarray(picture.resize((width, height), PIL.Image.Resampling.BILINEAR, source_box))


def resize_nearest(values: Array, shape: PlaneShape) -> Array:
    """Stretch the first two axes of any array to `shape`, taking the nearest pixel."""
    if values.shape[:2] == shape:
        return values
    rows, columns = (
        ((np.arange(new) + 0.5) * (old / new)).astype(int)
        for old, new in zip(values.shape, shape, strict=False)
    )
    resized: Array = values[rows][:, columns]
    return resized


def resize_mask(mask: Mask, shape: Sequence[int]) -> Mask:
    """Stretch a mask to `shape`, taking the nearest pixel."""
    picture = PIL.Image.fromarray(mask)
    return np.array(picture.resize((shape[1], shape[0]), PIL.Image.Resampling.NEAREST))
