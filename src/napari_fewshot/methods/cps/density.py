"""Reference density lookup (section 4.3): how densely SAM likes to be prompted for this class."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.methods.cps.points import Points

Mask = NDArray[np.bool_]

_FINEST = 96


def lattice_points(mask: Mask, density: int, side: int) -> Points:
    """Eqs. 13 to 15: the points of a (density + 1)-squared lattice that lie in the mask, in SAM's input."""
    steps = np.arange(density + 1)
    rows, columns = (np.minimum(steps * size // density, size - 1) for size in mask.shape)
    inside = np.argwhere(mask[np.ix_(rows, columns)])
    return np.minimum(inside * side / density, side - 1.0)


def iou(found: Mask, truth: Mask) -> float:
    """Eq. 17."""
    return int((found & truth).sum()) / max(int((found | truth).sum()), 1)


def candidates_that_hit(masks: Sequence[Mask], densities: Sequence[int], side: int) -> list[int]:
    """The candidates, doubled as often as it takes for a lattice point to hit a small object."""
    candidates = sorted(set(densities))
    while candidates[-1] < _FINEST:
        if any(
            len(lattice_points(mask, density, side)) for mask in masks for density in candidates
        ):
            break
        candidates = [2 * density for density in candidates]
    return candidates


def choose_density(
    masks: Sequence[Mask],
    densities: Sequence[int],
    side: int,
    segment: Callable[[int, Points], Mask],
) -> int:
    """Eq. 18. `segment(k, points)` is SAM's mask on reference k (Eq. 16). A tie goes to the sparser grid."""
    if len(densities) == 1:
        return densities[0]

    def total_iou(density: int) -> float:
        prompts = [lattice_points(mask, density, side) for mask in masks]
        return sum(
            iou(segment(k, points), masks[k]) for k, points in enumerate(prompts) if len(points)
        )

    return max(candidates_that_hit(masks, densities, side), key=total_iou)
