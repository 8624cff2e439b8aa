"""Follow objects from frame to frame, as they move and the stage drifts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask

_MAX_COST = 8.0
"""An object is followed over about three of its diameters, besides the drift."""
_SIZE_COST = 2.0
"""For each factor of e by which an object grows or shrinks."""
_MISSED_FRAME_COST = 2.0
_MAX_MISSED_FRAMES = 2
_CANDIDATES = 8
"""The nearest objects in the next frame that are considered."""
_DRIFT_ANCHORS = 6
_DRIFT_CANDIDATES = 32
_DRIFT_WITNESSES = 100
_MAX_DRIFT_MISS = 6
"""In radii. An object that a drift leaves further from any other is taken to have gone."""
_DRIFT_COST = 0.05
"""For each unit of length, so that of two drifts that fit equally well the shorter wins."""


class Spots(NamedTuple):
    """The objects of one frame, each reduced to an ellipsoid. All lengths are in one unit."""

    labels: Labels
    sizes: Array
    centres: Array
    """(objects, 3)"""
    spreads: Array
    """(objects, 3, 3): covariances."""

    def where(self, chosen: Mask) -> "Spots":
        """Return some of the objects."""
        return Spots(*(values[chosen] for values in self))


class Tracker:
    """Numbers the objects of one time series, a frame at a time."""

    def __init__(self, new_numbers: Iterator[int], max_drift: float) -> None:
        self._new_numbers = new_numbers
        self._max_drift = max_drift
        self._known: Spots | None = None
        self._numbers = np.zeros(0, int)
        self._missed_frames = np.zeros(0, int)

    def follow(self, spots: Spots) -> Labels:
        """Return the numbers of the next frame's objects.

        Where an object divides, one part keeps its number.
        """
        known = self._known or spots.where(np.zeros(len(spots.sizes), bool))
        numbers = np.zeros(len(spots.sizes), int)
        is_kept = self._missed_frames < _MAX_MISSED_FRAMES
        if len(known.sizes) and len(spots.sizes):
            latest = known.where(self._missed_frames == self._missed_frames.min())
            known = known._replace(centres=known.centres + _drift(latest, spots, self._max_drift))
            before, after = _pair(known, spots, _MISSED_FRAME_COST * self._missed_frames)
            numbers[after] = self._numbers[before]
            is_kept[before] = False
        for index in np.flatnonzero(numbers == 0):
            numbers[index] = next(self._new_numbers)

        # An object that this frame lacks may only have been missed, so it is looked for again.
        self._known = Spots(*map(np.concatenate, zip(spots, known.where(is_kept), strict=True)))
        self._numbers = np.concatenate([numbers, self._numbers[is_kept]])
        missed_frames = self._missed_frames[is_kept] + 1
        self._missed_frames = np.concatenate([np.zeros_like(numbers), missed_frames])
        return numbers


def _drift(before: Spots, after: Spots, max_drift: float) -> Array:
    """Return the shift that brings the most objects close to one in the next frame."""
    from scipy.spatial import KDTree

    largest_first = np.argsort(-before.sizes, kind="stable")
    anchors = before.centres[largest_first[:_DRIFT_ANCHORS]]
    witnesses = largest_first[:_DRIFT_WITNESSES]
    radius = 2 * np.sqrt(np.median(np.linalg.eigvalsh(before.spreads[witnesses])[:, -1]))

    # The shifts to try: none, that of the centre of mass, and from an object to any near it.
    mass_before = np.average(before.centres, axis=0, weights=before.sizes)
    mass_after = np.average(after.centres, axis=0, weights=after.sizes)
    tree = KDTree(after.centres)
    near = _nearest(after.centres, anchors, _DRIFT_CANDIDATES)
    jumps = (after.centres[near] - anchors[:, None]).reshape(-1, 3)
    shifts = np.vstack([np.zeros(3), mass_after - mass_before, jumps])
    shifts = shifts[np.linalg.norm(shifts, axis=1) <= max_drift]

    misses, partners = tree.query(before.centres[witnesses] + shifts[:, None])
    misses += radius * np.abs(np.log(after.sizes[partners] / before.sizes[witnesses]))
    costs = np.minimum(misses, _MAX_DRIFT_MISS * radius).mean(axis=1)
    best: Array = shifts[np.argmin(costs + _DRIFT_COST * np.linalg.norm(shifts, axis=1))]
    return best


def _pair(before: Spots, after: Spots, extra_costs: Array) -> tuple[Array, Array]:
    """Pair objects of one class at the least total cost. Return their indices in both frames."""
    from scipy.sparse import coo_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    near = _nearest(after.centres, before.centres, _CANDIDATES)
    rows = np.repeat(np.arange(len(near)), near.shape[1])
    columns = near.ravel()
    # Measured by the objects' own extent, so a rod moves more easily along itself than sideways.
    moves = after.centres[columns] - before.centres[rows]
    spreads = before.spreads[rows] + after.spreads[columns]
    costs = np.sqrt(np.einsum("ni,nij,nj->n", moves, np.linalg.inv(spreads), moves))
    costs += _SIZE_COST * np.abs(np.log(after.sizes[columns] / before.sizes[rows]))
    costs += extra_costs[rows]
    is_possible = (costs < _MAX_COST) & (before.labels[rows] == after.labels[columns])

    # Each object also gets a column of its own, for ending. 1 is added, as 0 means no edge.
    edges = (rows[is_possible], columns[is_possible])
    pairs = coo_array((costs[is_possible] + 1, edges), shape=(len(near), len(after.sizes)))
    graph = hstack([pairs, (_MAX_COST + 1) * eye_array(len(near))], format="csr")
    rows, columns = min_weight_full_bipartite_matching(graph)
    goes_on = columns < len(after.sizes)
    return rows[goes_on], columns[goes_on]


def _nearest(points: Array, places: Array, count: int) -> Array:
    """Return the indices of up to `count` points near each place, as (places, count)."""
    from scipy.spatial import KDTree

    indices: Array = KDTree(points).query(places, range(1, min(count, len(points)) + 1))[1]
    return indices
