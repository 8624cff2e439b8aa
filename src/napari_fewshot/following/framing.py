"""Choose the box in which a structure is seen close up."""

import numpy as np

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.region import Box

_ZOOM = 2
"""A close-up is this many times as wide as its structure."""
_MIN_SIDE = 24
_MIN_MARGIN = 0.04
"""Of the close-up's side."""


def frame(extent: Box, shape: PlaneShape, current: Box | None = None) -> Box:
    """Return a box with room around a structure's extent, on a plane of `shape`.

    The `current` box is kept as long as it will do, as the encoder's features for it are cached.
    """
    if current and _has_room(extent, current, shape):
        return current
    side = max(_ZOOM * max(extent.shape), _MIN_SIDE, *(current.shape if current else ()))
    sides = np.minimum(side, shape)
    start = ((np.add(extent[:2], extent[2:]) - sides) // 2).clip(0, shape - sides)
    return Box(*start.tolist(), *(start + sides).tolist())


def _has_room(extent: Box, box: Box, shape: PlaneShape) -> bool:
    margin = round(_MIN_MARGIN * max(box.shape)) + 1
    return (
        box.top <= max(extent.top - margin, 0)
        and box.left <= max(extent.left - margin, 0)
        and box.bottom >= min(extent.bottom + margin, shape[0])
        and box.right >= min(extent.right + margin, shape[1])
    )
