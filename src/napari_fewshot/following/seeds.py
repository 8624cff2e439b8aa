"""Find a structure in a volume that has no labels, from the method's scores on each plane."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Floats, PlaneShape
from napari_fewshot.core.labels import upsample
from napari_fewshot.core.region import Box
from napari_fewshot.following.score_map import ScoreMap

_GRID_SHAPE = (96, 96)
_SMOOTHING_IN_PLANES = 0.7
_MIN_SHARE_OF_A_PEER = 0.6
"""A further part is kept if it weighs this much beside the smallest that is expected."""
_SEED_DEPTHS = (0.2, 0.5, 0.8)
"""Where a part's seeds lie, as shares of its weight. Planes near its ends are least sure."""


class Sighting:
    """The parts of the method's result that hang together in 3D, and are the largest."""

    def __init__(self, votes: Sequence[ScoreMap], shape: PlaneShape, parts: int) -> None:
        """`votes` are one class's scores on each plane. `parts` is how many the references have."""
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
        smallest = np.sort(totals)[-parts:].min(initial=np.inf)
        kept = np.flatnonzero(totals >= _MIN_SHARE_OF_A_PEER * smallest)
        self._is_kept = np.isin(numbers, kept + 1)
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
        scores = self._votes[index].on(self._plane, grid_shape)
        is_near = ndimage.binary_dilation(self._is_kept[index]).astype(np.float32)
        return np.where(upsample(is_near, grid_shape) > 0, scores, -np.abs(scores))
