"""Find the pixels that are no part of a picture: no-data, and padding that nothing declares."""

from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Mask, border_of, has_data
from napari_fewshot.core.region import Box

MIN_CONTENT_SIDE = 16

_MIN_SHARE_OF_THE_BORDER = 0.05
_MAX_SHARE_OF_A_STRAIGHT_EDGE = 0.5
_MIN_GAP_OVER_RANGE = 0.25
_MIN_DISTINCT_VALUES = 16
"""With fewer, the rest is a drawing, and the flat area is its background."""
_MAX_SAMPLES = 20_000


class Padding(NamedTuple):
    """A flat area along a picture's border."""

    mask: Mask
    is_certain: bool
    """Whether it is a frame, or of a value that no background would have."""


def valid_pixels(pixels: Array, *, has_flat_background: bool = False) -> Mask:
    """Return where (height, width, channels) shows something.

    With `has_flat_background`, one flat area is expected, and only a second around it is padding.
    """
    values = np.asarray(pixels)
    valid = np.ones(values.shape[:2], bool)
    if values.dtype.kind == "f" or np.ma.is_masked(pixels):
        valid = np.asarray(has_data(pixels).all(axis=-1))
    if not valid.all():
        return valid
    padding = find_padding(values)
    if padding is None:
        return valid
    if has_flat_background:
        # Only a frame can be padding then, and only if the background shows inside it.
        box = _inside_frame(values)
        inner = find_padding(values[box.slices])
        if (
            inner is not None
            and (values[box.slices][inner.mask][0] != values[padding.mask][0]).any()
        ):
            valid[:] = False
            valid[box.slices] = True
        return valid
    return ~padding.mask


def find_padding(values: Array) -> Padding | None:
    """Find a frame of one value, and an area on the border whose value is far from all else."""
    if min(values.shape[:2]) < MIN_CONTENT_SIDE:
        return None
    box = _inside_frame(values)
    inner = values[box.slices]
    outlying = _outlying_area(inner)
    is_framed = box.shape != values.shape[:2]
    if outlying is None and not (is_framed and _is_varied(inner)):
        return None
    mask = np.ones(values.shape[:2], bool)
    mask[box.slices] = outlying.mask if outlying else False
    return Padding(mask, outlying.is_certain if outlying else True)


def fill_gaps(pixels: Array, valid: Mask) -> Array:
    """Give each pixel without data its nearest neighbour's value, which adds no edge."""
    values = np.asarray(pixels)
    if valid.all():
        return values
    if not valid.any():
        return np.zeros_like(values)
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(~valid, return_distances=False, return_indices=True)
    filled: Array = values[rows, columns]
    return filled


def _inside_frame(values: Array) -> Box:
    """Leave out the flat rows and columns that end in a straight edge, as no background does."""
    height, width = values.shape[:2]
    columns = values.swapaxes(0, 1)
    sides = (values, columns, values[::-1], columns[::-1])
    top, left, bottom, right = map(_flat_rows, sides)
    box = Box(top, left, height - bottom, width - right)
    whole = Box(0, 0, height, width)
    if box == whole or min(box.shape) < MIN_CONTENT_SIDE:
        return whole
    inner = values[box.slices]
    edges = (inner[0], inner[:, 0], inner[-1], inner[:, -1])
    kept = [
        count if (edge == side[0, 0]).all(axis=-1).mean() < _MAX_SHARE_OF_A_STRAIGHT_EDGE else 0
        for count, edge, side in zip((top, left, bottom, right), edges, sides, strict=True)
    ]
    return Box(kept[0], kept[1], height - kept[2], width - kept[3])


def _flat_rows(values: Array) -> int:
    """Count the first rows that hold nothing but the corner's value."""
    return next((n for n, row in enumerate(values) if (row != values[0, 0]).any()), len(values))


def _outlying_area(values: Array) -> Padding | None:
    border = border_of(values)
    for extreme, sign in ((border.min(), 1), (border.max(), -1)):
        if (border == extreme).all(axis=-1).mean() < _MIN_SHARE_OF_THE_BORDER:
            continue
        mask = np.logical_and.reduce([band == extreme for band in np.moveaxis(values, -1, 0)])
        rest = _sample(values, ~mask)
        if not _is_varied(rest):
            continue
        distances = (sign * (rest.astype(float) - float(extreme))).max(axis=-1)
        nearest, low, high = np.percentile(distances, [0.1, 1, 99])
        if nearest > _MIN_GAP_OVER_RANGE * (high - low):
            return Padding(mask, is_certain=nearest > high - low)
    return None


def _sample(values: Array, mask: Mask) -> Array:
    step = int(np.sqrt(np.count_nonzero(mask) / _MAX_SAMPLES)) + 1
    sample: Array = values[::step, ::step][mask[::step, ::step]]
    return sample


def _is_varied(values: Array) -> bool:
    step = int(np.sqrt(values.size / _MAX_SAMPLES)) + 1
    return len(np.unique(values[::step, ::step])) >= _MIN_DISTINCT_VALUES
