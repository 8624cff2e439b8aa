"""Keep a walk through a volume out of a neighbouring organ that is brighter or darker."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Floats, Mask

_PERCENTILES_OF_CELLS = (5, 95)
_PERCENTILES_OF_AVERAGES = (2, 98)
_AVERAGING_SIGMA = 3
_TOLERANCE = 0.02
"""Of the picture's range."""
_MIN_SHARE_OF_BACKGROUND_BEYOND = 0.01
_PENALTY = 0.8
_MAX_EXCESS = 2
_DRIFT = 0.5
_WEIGHT_OUTSIDE_THE_MASK = 1e-3


class _Range(NamedTuple):
    low: float
    high: float

    def excess(self, values: Floats) -> Floats:
        """Return how far each value lies outside, or 0."""
        excess: Floats = np.maximum(self.low - values, values - self.high).clip(min=0)
        return excess


class UsualBrightness:
    """How bright a structure is on its labelled plane, and how far that has drifted since.

    A walk learns from its own results, so it gets used to any tissue that it enters slowly.
    """

    def __init__(self, brightness: Floats, mask: Mask) -> None:
        """Measure the structure in `mask`."""
        cells = np.percentile(brightness[mask], _PERCENTILES_OF_CELLS)
        averages = np.percentile(_averages(brightness, mask)[mask], _PERCENTILES_OF_AVERAGES)
        self._spread = float(np.ptp(averages)) + _TOLERANCE
        self._median = float(np.median(brightness[mask]))
        self._drift = 0.0
        # The brightest thing in view, such as a lesion, may well be brighter still at its core.
        background = brightness[~ndimage.binary_dilation(mask)]
        beyond = np.array([np.sum(background < cells[0]), np.sum(background > cells[1])])
        is_bounded = beyond > _MIN_SHARE_OF_BACKGROUND_BEYOND * background.size
        unbounded = (-np.inf, np.inf)
        self._cells = _Range(*np.where(is_bounded, cells, unbounded))
        self._averages = _Range(*np.where(is_bounded, averages, unbounded))

    def discourage(self, scores: Floats, brightness: Floats) -> Floats:
        """Lower the scores where a stretch of the structure is unusually bright or dark."""
        inside = scores > 0
        excess = self._averages.excess(_averages(brightness, inside) - self._drift) / self._spread
        lowered = (scores - _PENALTY * excess.clip(max=_MAX_EXCESS)).astype(np.float32)
        # What the structure encloses, such as a vessel, is no neighbour.
        return np.where(inside & ndimage.binary_fill_holes(lowered > 0), scores, lowered)

    def unusual_parts(self, mask: Mask, brightness: Floats) -> Mask:
        """Mark the connected parts of a mask that are, on the whole, unusually bright or dark."""
        parts, count = ndimage.label(mask)
        medians = [np.median(brightness[parts == part]) for part in range(1, count + 1)]
        is_unusual = self._cells.excess(np.array(medians) - self._drift) > _TOLERANCE
        return np.isin(parts, np.flatnonzero(is_unusual) + 1)

    def drift_with(self, mask: Mask, brightness: Floats, trust: float) -> None:
        """Go along with a change of the whole structure, as when light fades with depth."""
        if mask.any():
            change = float(np.median(brightness[mask])) - self._median
            self._drift += _DRIFT * trust * (change - self._drift)


def _averages(brightness: Floats, mask: Mask) -> Floats:
    """Average the brightness around each cell, over the cells of a mask if any are near."""
    weights = mask + _WEIGHT_OUTSIDE_THE_MASK
    total = ndimage.gaussian_filter(brightness * weights, _AVERAGING_SIGMA)
    averages: Floats = total / ndimage.gaussian_filter(weights, _AVERAGING_SIGMA)
    return averages
