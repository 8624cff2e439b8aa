"""Cover a plane with overlapping tiles, and blend their scores from top to bottom."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Tile = tuple[int, int]
Box = tuple[slice, slice]

_OVERLAP = 1 / 8


def spans(size: int, tile: int) -> list[slice]:
    """Evenly spread along one axis. If the plane is narrower than a tile, so is its one span."""
    overlap = math.ceil(tile * _OVERLAP)
    count = max(math.ceil((size - overlap) / (tile - overlap)), 1)
    return [
        slice(int(at), min(int(at) + tile, size))
        for at in np.linspace(0, max(size - tile, 0), count).round()
    ]


def boxes(shape: Sequence[int], tile: Tile) -> list[Box]:
    return [
        (rows, columns) for rows in spans(shape[0], tile[0]) for columns in spans(shape[1], tile[1])
    ]


def blend(
    shape: Sequence[int],
    tile: Tile,
    wanted: range,
    score: Callable[[list[Box]], Iterable[NDArray[np.float32]]],
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """The `wanted` rows, as (top row, (layers, rows, width)) strips. `score` gives each box's (layers, rows, columns).

    Only one row of tiles is held at a time, and a pixel's value does not depend on which rows are wanted.
    """
    across, down = _weighted_spans(shape[1], tile[1]), _weighted_spans(shape[0], tile[0])
    down = [
        (rows, weights)
        for rows, weights in down
        if rows.start < wanted.stop and rows.stop > wanted.start
    ]
    carried = None
    for number, (rows, row_weights) in enumerate(down):
        strip = None
        for (columns, weights), scores in zip(
            across, score([(rows, each) for each, _ in across]), strict=True
        ):
            if strip is None:
                strip = np.zeros((len(scores), len(row_weights), shape[1]), np.float32)
            strip[:, :, columns] += scores * (row_weights[:, None] * weights)
        assert strip is not None
        if carried is not None:
            strip[:, : carried.shape[1]] += carried
        finished = down[number + 1][0].start if number + 1 < len(down) else rows.stop
        carried = strip[:, finished - rows.start :].copy()
        top, bottom = max(rows.start, wanted.start), min(finished, wanted.stop)
        if top < bottom:
            yield top, strip[:, top - rows.start : bottom - rows.start]


def _weighted_spans(size: int, tile: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Weights that fade towards a tile's edges, and add up to 1 everywhere."""
    length, total = min(tile, size), np.zeros(size, np.float32)
    ramp = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).astype(np.float32) ** 2
    for span in spans(size, tile):
        total[span] += ramp
    return [(span, ramp / total[span]) for span in spans(size, tile)]
