"""Look up on the references how densely SAM should be prompted for a class (section 4.3)."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_fewshot.core.arrays import Mask
from napari_fewshot.methods.cps.points import Points

_MAX_DENSITY = 96


def lattice_points(mask: Mask, density: int, side: int) -> Points:
    """Return the points of a square lattice that lie in the mask (Eqs. 13 to 15).

    The lattice has `density + 1` points each way. They are given in SAM's input, of size `side`.
    """
    height, width = mask.shape
    steps = np.arange(density + 1)
    rows = np.minimum(steps * height // density, height - 1)
    columns = np.minimum(steps * width // density, width - 1)
    inside = np.argwhere(mask[np.ix_(rows, columns)])
    return np.minimum(inside * side / density, side - 1.0)


def iou(found: Mask, truth: Mask) -> float:
    """Compute the intersection over union (Eq. 17). It is 0 for two empty masks."""
    overlap = int((found & truth).sum())
    union = int((found | truth).sum())
    return overlap / max(union, 1)


def candidates_that_hit(masks: Sequence[Mask], densities: Sequence[int], side: int) -> list[int]:
    """Double the candidate densities until some lattice point hits an object, however small."""

    def hits(density: int) -> bool:
        return any(len(lattice_points(mask, density, side)) > 0 for mask in masks)

    candidates = sorted(set(densities))
    while candidates[-1] < _MAX_DENSITY and not any(hits(density) for density in candidates):
        candidates = [2 * density for density in candidates]
    return candidates


def choose_density(
    masks: Sequence[Mask],
    densities: Sequence[int],
    side: int,
    segment: Callable[[int, Points], Mask],
) -> int:
    """Choose the density at which SAM best reproduces the references' masks (Eq. 18).

    `segment(index, points)` is SAM's mask on that reference (Eq. 16). A tie goes to the sparser.
    """
    if len(densities) == 1:
        return densities[0]

    def total_iou(density: int) -> float:
        ious = []
        for index, mask in enumerate(masks):
            points = lattice_points(mask, density, side)
            if len(points) > 0:
                ious.append(iou(segment(index, points), mask))
        return sum(ious)

    return max(candidates_that_hit(masks, densities, side), key=total_iou)
