"""Find a structure in a volume that has no labels, from the method's scores on each plane."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Floats, Mask, PlaneShape
from napari_fewshot.core.labels import upsample
from napari_fewshot.core.region import Box
from napari_fewshot.following.score_map import ScoreMap
from napari_fewshot.following.structures import Structure

_GRID_SHAPE = (96, 96)
_SMOOTHING_IN_PLANES = 0.7
_MIN_SHARE_OF_A_PEER = 0.6
"""A further part is kept if it weighs this much beside the smallest that is expected."""
_SEED_DEPTHS = (0.2, 0.5, 0.8)
"""Where a part's seeds lie, as shares of its weight. Planes near its ends are least sure."""
_LENIENCIES = (0.05, 0.1, 0.15, 0.2, 0.25)
_SHARE_OF_THE_USUAL_SIZE_TO_GROW_TO = 0.8


class Sighting:
    """The parts of the method's result that hang together in 3D, and are the largest."""

    def __init__(self, votes: Sequence[ScoreMap], shape: PlaneShape, structure: Structure) -> None:
        """`votes` are one class's scores on each plane."""
        self._votes = votes
        self._plane = Box(0, 0, *shape)
        coarse = np.stack([vote.on(self._plane, _GRID_SHAPE) for vote in votes])
        ndimage.gaussian_filter1d(coarse, _SMOOTHING_IN_PLANES, axis=0, output=coarse)
        numbers, count = ndimage.label(coarse > 0)
        # (planes, parts), without the background.
        weights = np.array(
            [
                np.bincount(plane.ravel(), scores.ravel(), count + 1)[1:]
                for plane, scores in zip(numbers, coarse, strict=True)
            ]
        )
        totals = weights.sum(axis=0)
        smallest = np.sort(totals)[-structure.parts :].min(initial=np.inf)
        kept = np.flatnonzero(totals >= _MIN_SHARE_OF_A_PEER * smallest)
        self._is_kept, self._leniency = _grown(
            np.isin(numbers, kept + 1), coarse, structure.largest_share
        )
        self._seed_planes = {
            int(index)
            for part in kept
            for index in weights[:, part]
            .cumsum()
            .searchsorted(totals[part] * np.array(_SEED_DEPTHS))
        }

    def seeds(self) -> dict[int, ScoreMap | None]:
        """Return the structure on a few planes that are sure enough to walk from, by index."""
        masks = {index: self._scores(index, self._plane.shape) > 0 for index in self._seed_planes}
        return {index: ScoreMap.of_mask(mask) for index, mask in masks.items() if mask.any()}

    def scores(self, index: int) -> ScoreMap:
        """Return the method's scores on a plane, without the parts that were dropped."""
        return ScoreMap.of(self._plane, self._scores(index, self._votes[index].grid_shape))

    def _scores(self, index: int, grid_shape: PlaneShape) -> Floats:
        scores = self._votes[index].on(self._plane, grid_shape) + np.float32(self._leniency)
        is_near = ndimage.binary_dilation(self._is_kept[index]).astype(np.float32)
        return np.where(upsample(is_near, grid_shape) > 0, scores, -np.abs(scores))


def _grown(found: Mask, scores: Floats, usual_share: float) -> tuple[Mask, float]:
    """Lower the cut around what was found, while it is much smaller than in the references.

    A method is less sure of another patient, and so marks too little. Returns the grown mask, and
    how far the cut was lowered.
    """
    has_any = found.any(axis=(1, 2), keepdims=True)
    grown = found
    leniency = 0.0
    for lower in _LENIENCIES:
        wider = ndimage.binary_propagation(found, mask=(scores > -lower) & has_any)
        if wider.mean(axis=(1, 2)).max() > _SHARE_OF_THE_USUAL_SIZE_TO_GROW_TO * usual_share:
            break
        grown = wider
        leniency = lower
    return grown, leniency
