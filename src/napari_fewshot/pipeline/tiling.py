"""Cover a plane with overlapping tiles, and weigh them so that they blend without seams."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Floats, PlaneShape
from napari_fewshot.core.region import Box

_OVERLAP = 1 / 8


class _Span(NamedTuple):
    """A tile's extent along one axis."""

    start: int
    stop: int
    weights: Floats


class Overlap(NamedTuple):
    """Where one tile meets a box that is being blended."""

    tile: Box
    shared: Box
    row_weights: Floats
    column_weights: Floats

    @property
    def weights(self) -> Floats:
        """The tile's weight at each pixel of the shared box."""
        return self.row_weights[:, None] * self.column_weights


def tile_boxes(plane_shape: PlaneShape, tile_shape: PlaneShape) -> list[Box]:
    """List a plane's tiles, row by row. If the plane is narrower than a tile, so are they."""
    whole = Box(0, 0, *plane_shape)
    return [overlap.tile for overlap in overlaps(plane_shape, tile_shape, whole)]


def overlaps(plane_shape: PlaneShape, tile_shape: PlaneShape, box: Box) -> Iterator[Overlap]:
    """Yield the tiles that meet a box. At each of its pixels, their weights add up to 1."""
    down = _spans_within(plane_shape[0], tile_shape[0], box.top, box.bottom)
    across = _spans_within(plane_shape[1], tile_shape[1], box.left, box.right)
    for rows in down:
        for columns in across:
            tile = Box(rows.start, columns.start, rows.stop, columns.stop)
            if shared := tile.intersection(box):
                row_part, column_part = shared.relative_to(tile).slices
                yield Overlap(tile, shared, rows.weights[row_part], columns.weights[column_part])


def _spans_within(size: int, tile: int, start: int, stop: int) -> list[_Span]:
    return [span for span in _spans(size, tile) if span.start < stop and span.stop > start]


@lru_cache(8)
def _spans(size: int, tile: int) -> list[_Span]:
    """Spread tiles evenly along one axis, with weights that fade towards their edges."""
    overlap = math.ceil(tile * _OVERLAP)
    count = max(math.ceil((size - overlap) / (tile - overlap)), 1)
    starts = np.linspace(0, max(size - tile, 0), count).round().astype(int).tolist()
    length = min(tile, size)
    distance_to_edge = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))
    ramp = distance_to_edge.astype(np.float32) ** 2
    total = np.zeros(size, np.float32)
    for start in starts:
        total[start : start + length] += ramp
    return [_Span(start, start + length, ramp / total[start : start + length]) for start in starts]
