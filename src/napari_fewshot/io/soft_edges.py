"""Undo the smoothing of a mask that was resized, or painted with a soft brush."""

import numpy as np

from napari_fewshot.core.arrays import Array, Mask
from napari_fewshot.core.limits import MAX_CLASSES

_FRINGE_WIDTH = 8
_MIN_BLENDS = 3
"""With fewer values between the solid ones, they may be classes, such as an outline."""
_MIN_SHARE_NEAR_AN_EDGE = 0.95
_MIN_SHARE_SOLID = 0.2
_MIN_SHARE_ON_A_SLOPE = 0.7
_MIN_WHITE = 64


def hardened(values: Array) -> Array | None:
    """Return a grey mask without the greys along its edges, or None if it has no such greys."""
    peak = values.max()
    is_share = values.dtype.kind == "f" and peak == 1
    if values.dtype.kind == "b" or not (is_share or peak >= _MIN_WHITE):
        return None
    present = np.unique(values)
    if len(present) < _MIN_BLENDS + 2:
        return None
    solid = np.union1d(solid_values(values), [present[0], peak]).astype(values.dtype)
    is_blend = ~np.isin(values, solid)
    if len(solid) > MAX_CLASSES + 1 or len(present) - len(solid) < _MIN_BLENDS:
        return None
    from scipy.ndimage import maximum_filter, minimum_filter

    lowest = minimum_filter(values, 3, axes=(-2, -1))
    highest = maximum_filter(values, 3, axes=(-2, -1))
    is_on_a_slope = (lowest < values) & (values < highest)
    # Numbered objects that touch can make a slope too, but their highest number is not the usual.
    _, counts = np.unique(values[values != present[0]], return_counts=True)
    is_peak_usual = counts[-1] >= 2 * np.median(counts)
    if is_on_a_slope[is_blend].mean() < _MIN_SHARE_ON_A_SLOPE or not is_peak_usual:
        return None
    # Each grey goes to the nearer of the solid values that meet at its edge.
    greys = values[is_blend].astype(float)
    distances = np.abs(greys[:, None] - solid)
    for number, value in enumerate(solid if len(solid) > 2 else ()):
        is_inside = (values == value) & (lowest == highest)
        distances[~near(is_inside)[is_blend], number] += float(peak)
    hard = values.copy()
    hard[is_blend] = solid[distances.argmin(axis=1)]
    return hard


def solid_values(values: Array) -> Array:
    """List the values that fill an area: many of their pixels equal all four neighbours."""
    inner = values[..., 1:-1, 1:-1]
    is_flat = (inner == values[..., :-2, 1:-1]) & (inner == values[..., 2:, 1:-1])
    is_flat &= (inner == values[..., 1:-1, :-2]) & (inner == values[..., 1:-1, 2:])
    present, counts = np.unique(values, return_counts=True)
    flat, flat_counts = np.unique(inner[is_flat], return_counts=True)
    solid: Array = flat[flat_counts >= _MIN_SHARE_SOLID * counts[np.searchsorted(present, flat)]]
    return solid


def is_fringe(values: Array, is_blend: Mask) -> bool:
    """Tell whether the pixels that fill no area are of many values, and hug a few that do."""
    solid_count = len(np.unique(values[~is_blend]))
    if not 2 <= solid_count <= MAX_CLASSES + 1 or len(np.unique(values[is_blend])) < _MIN_BLENDS:
        return False
    return bool(near(~is_blend)[is_blend].mean() >= _MIN_SHARE_NEAR_AN_EDGE)


def near(mask: Mask) -> Mask:
    """Widen a mask by as much as a soft edge may be."""
    from scipy.ndimage import maximum_filter

    wider: Mask = maximum_filter(mask, 2 * _FRINGE_WIDTH + 1, axes=(-2, -1))
    return wider
