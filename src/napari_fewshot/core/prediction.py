"""What a segmenter says about a region, and how sure it is."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Floats, Labels, Mask, PlaneShape
from napari_fewshot.core.labels import logits_to_labels, upsample
from napari_fewshot.core.region import Region

NO_DATA_LOGIT = -10.0

_KEPT_GRID_SIDE = 256
_MAX_MARGIN = 50  # Keeps exp() finite.
_SURE_CHANCE = 0.05
"""A smaller chance of error counts as none, or a sure background would add up to doubt."""
_SMALLEST_OBJECT_SHARE = 0.0001
"""Doubt is weighed against at least this share of the region, so an empty one can be sure."""


class Doubt(NamedTuple):
    """How much of an object is in doubt. Both are areas, so the parts of a plane add up."""

    unsure_area: float
    object_area: float

    @property
    def share(self) -> float:
        """From 0 to 1. It ranks regions by their likely error."""
        return self.unsure_area / self.object_area

    @classmethod
    def total(cls, parts: Iterable["Doubt"]) -> "Doubt | None":
        """Add up the doubt of several regions, if there are any."""
        parts = list(parts)
        if not parts:
            return None
        return cls(sum(part.unsure_area for part in parts), sum(part.object_area for part in parts))


@dataclass(frozen=True, eq=False)
class Prediction:
    """The labels of one region, with the logits that they came from."""

    region: Region
    labels: Labels
    logits: Floats
    """(classes, rows, columns), against a background of 0, on a coarse grid over the region."""
    tile_shape: PlaneShape | None = None
    """The tiles that the region was seen in, or None if it was seen whole."""
    points: Mapping[str, Array] = field(default_factory=dict)
    """The method's named points, as (row, column) in the plane's pixels."""
    stated_doubt: Doubt | None = None
    """Where more is known of it than the logits show."""

    @classmethod
    def from_logits(
        cls,
        region: Region,
        logits: Floats,
        classes: Sequence[int],
        *,
        valid: Mask | None = None,
        tile_shape: PlaneShape | None = None,
        points: Mapping[str, Array] | None = None,
    ) -> "Prediction":
        """Decide the labels, and keep the logits on a grid small enough to pass around."""
        labels = logits_to_labels(logits, classes, region.shape)
        if valid is not None:
            labels *= valid
        step = math.ceil(min(logits.shape[1:]) / _KEPT_GRID_SIDE)
        coarse = logits[:, step // 2 :: step, step // 2 :: step].copy()
        return cls(region, labels, coarse, tile_shape, points or {})

    def within(self, region: Region) -> "Prediction":
        """Extend this prediction to a region around it, where there is nothing."""
        if region == self.region:
            return self
        inner = self.region.box.relative_to(region.box)
        labels = np.zeros(region.shape, self.labels.dtype)
        labels[inner.slices] = self.labels
        margins = np.array(
            [
                [inner.top, region.shape[0] - inner.bottom],
                [inner.left, region.shape[1] - inner.right],
            ]
        )
        shape = np.minimum(
            self.region.shape, _KEPT_GRID_SIDE * np.divide(inner.shape, region.shape)
        )
        height, width = np.ceil(shape).astype(int).tolist()
        logits = np.stack([upsample(grid, (height, width)) for grid in self.logits])
        cells = np.rint(margins * np.divide((height, width), inner.shape)[:, None]).astype(int)
        logits = np.pad(logits, [(0, 0), *cells.tolist()], constant_values=NO_DATA_LOGIT)
        points = {name: at + np.array([inner.top, inner.left]) for name, at in self.points.items()}
        return Prediction(region, labels, logits, self.tile_shape, points)

    @cached_property
    def error_chance(self) -> Floats:
        """For each cell of the grid, the chance that the second best label is right: 0 to 0.5."""
        best = np.zeros_like(self.logits[0])
        second = np.full_like(best, -np.inf)
        for grid in self.logits:
            second = np.maximum(second, np.minimum(best, grid))
            best = np.maximum(best, grid)
        margin = (best - second).clip(max=_MAX_MARGIN)
        chance: Floats = 1 / (1 + np.exp(margin))
        return chance

    @property
    def doubt(self) -> Doubt:
        """How much of the object is expected to be wrong or missed, were the logits true odds."""
        if self.stated_doubt:
            return self.stated_doubt
        is_object = self.logits.max(axis=0) > 0
        unsure = np.where(is_object | (self.error_chance > _SURE_CHANCE), self.error_chance, 0)
        missed = np.where(is_object, 0, unsure)
        object_share = is_object.mean() + missed.mean() + _SMALLEST_OBJECT_SHARE
        area = self.region.box.area
        return Doubt(float(unsure.mean()) * area, float(object_share) * area)
