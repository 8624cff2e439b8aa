"""One class's scores on a part of a plane, small enough to keep for every plane of a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import PIL.Image
from imagecodecs import zstd_decode, zstd_encode

from napari_fewshot.core.arrays import Floats, Mask, PlaneShape
from napari_fewshot.core.region import Box

ABSENT = -1.0
"""Scores run from this, for sure background, to 1. The outline lies at 0."""

_LEVELS = 127
_MAX_BLENDED_SIDE = 256
_MARGIN_OF_A_MASK = 2


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """Scores on a grid over a box, compressed. Outside the box, the class is absent."""

    box: Box
    grid_shape: PlaneShape
    content: bytes
    area: float
    """How many of the plane's pixels are the class."""

    @classmethod
    def of(cls, box: Box, scores: Floats) -> "ScoreMap":
        """Keep scores that span a box."""
        levels = np.rint(scores.clip(-1, 1) * _LEVELS).astype(np.int8)
        height, width = levels.shape
        area = float((levels > 0).mean()) * box.area
        return cls(box, (height, width), bytes(zstd_encode(levels.tobytes())), area)

    @classmethod
    def of_mask(cls, mask: Mask) -> "ScoreMap | None":
        """Keep a plane's mask exactly. An empty one gives None."""
        if not mask.any():
            return None
        top, left, bottom, right = Box.around(mask)
        box = Box(
            max(top - _MARGIN_OF_A_MASK, 0),
            max(left - _MARGIN_OF_A_MASK, 0),
            min(bottom + _MARGIN_OF_A_MASK, mask.shape[0]),
            min(right + _MARGIN_OF_A_MASK, mask.shape[1]),
        )
        return cls.of(box, np.where(mask[box.slices], 1, ABSENT))

    @property
    def scores(self) -> Floats:
        """The scores on their own grid."""
        levels = np.frombuffer(zstd_decode(self.content), np.int8).reshape(self.grid_shape)
        return np.divide(levels, _LEVELS, dtype=np.float32)

    @property
    def extent(self) -> Box:
        """The box around the pixels that are the class, of which there must be some."""
        cells = np.array(Box.around(self.scores > 0), float).reshape(2, 2)
        corners = self.box[:2] + cells * self.box.shape / self.grid_shape
        return Box(*map(int, [*np.floor(corners[0]), *np.ceil(corners[1])]))

    def on(self, box: Box, grid_shape: PlaneShape | None = None) -> Floats:
        """Resample the scores onto a grid over another box. By default, onto its pixels."""
        grid_shape = grid_shape or box.shape
        scores = np.full(grid_shape, ABSENT, np.float32)
        shared = self.box.intersection(box)
        if shared is None:
            return scores
        cell = np.divide(box.shape, grid_shape)
        cells = np.rint(np.reshape(shared.relative_to(box), (2, 2)) / cell).astype(int)
        target = Box(*cells.ravel().tolist())
        if target.area == 0:
            return scores
        own_cell = np.divide(self.box.shape, self.grid_shape)
        source = (cells * cell + box[:2] - self.box[:2]) / own_cell
        top, left, bottom, right = source.clip(0, self.grid_shape).ravel()
        resized = PIL.Image.fromarray(self.scores).resize(
            target.shape[::-1], PIL.Image.Resampling.BILINEAR, (left, top, right, bottom)
        )
        scores[target.slices] = np.asarray(resized)
        return scores


def blend(
    maps: Sequence[ScoreMap | None], weights: Sequence[float], missing: float = ABSENT
) -> ScoreMap | None:
    """Return the weighted sum of some maps. One that is None has the score `missing` all over."""
    present = [each for each in maps if each]
    if not present:
        return None
    box = reduce(Box.union, [each.box for each in present])
    grid_shape = fine_grid(box)
    total = np.zeros(grid_shape, np.float32)
    for each, weight in zip(maps, weights, strict=True):
        total += weight * (each.on(box, grid_shape) if each else missing)
    return ScoreMap.of(box, total)


def fine_grid(box: Box) -> PlaneShape:
    """Return a grid of a box's own pixels or, if it is large, of a bounded number of cells."""
    height, width = box.shape
    return min(height, _MAX_BLENDED_SIDE), min(width, _MAX_BLENDED_SIDE)
