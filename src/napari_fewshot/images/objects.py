"""Split a class's mask into numbered objects, and follow them from plane to plane."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Two bulges are two objects where the neck between them is narrower than this share of the smaller one.
_NECK = 0.9
_RADIUS_THAT_SUFFICES = 20


def split_objects(mask: NDArray[np.bool_]) -> NDArray[Any]:
    """1, 2, ... for each object. Every pixel of the mask belongs to one. It needs no size: only ratios count."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    objects, count = np.zeros_like(pieces), 0
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        piece = pieces[box] == number
        parts = _split(piece)
        objects[box][piece] = parts + count
        count += np.max(parts)
    return np.asarray(objects)


def continuations(before: NDArray[Any], after: NDArray[Any]) -> dict[int, int]:
    """For objects of `after`, the one of `before` that each goes on from.

    The largest overlaps are paired first, if they cover half of the smaller object.
    """
    both = (before > 0) & (after > 0)
    pairs, overlaps = np.unique(
        before[both].astype(np.int64) << 32 | after[both], return_counts=True
    )
    areas_before, areas_after = (
        dict(zip(*np.unique(e[e > 0], return_counts=True), strict=True)) for e in (before, after)
    )
    links, taken = dict[int, int](), set[int]()
    for overlap, pair in sorted(zip(overlaps.tolist(), pairs.tolist(), strict=True), reverse=True):
        old, new = divmod(pair, 2**32)
        if (
            new not in links
            and old not in taken
            and 2 * overlap >= min(areas_before[old], areas_after[new])
        ):
            links[new] = old
            taken.add(old)
    return links


def _split(piece: NDArray[np.bool_]) -> NDArray[Any] | int:
    """The part that each of the piece's pixels is in."""
    from scipy import ndimage
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    if min(piece.shape) < 5:
        return 1
    outline = np.count_nonzero(np.diff(piece, axis=0, prepend=False)) + np.count_nonzero(
        np.diff(piece, prepend=False)
    )
    step = max(int(2 * np.count_nonzero(piece) / outline / _RADIUS_THAT_SUFFICES), 1)
    coarse = np.pad(piece[::step, ::step], 1)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(coarse), 1)
    if np.count_nonzero((ndimage.maximum_filter(depth, 3) == depth) & (depth > 0)) < 2:
        return 1
    seeds, count = ndimage.label(
        local_maxima(reconstruction(depth * _NECK, depth)), np.ones((3, 3))
    )
    if (
        count < 2
        or not (basins := watershed(-depth, seeds, mask=coarse, connectivity=2)[1:-1, 1:-1]).any()
    ):
        return 1
    nearest = ndimage.distance_transform_edt(
        basins == 0, return_distances=False, return_indices=True
    )
    parts = (
        basins[tuple(nearest)]
        .repeat(step, 0)
        .repeat(step, 1)[: len(piece), : piece.shape[1]][piece]
    )
    numbers: NDArray[Any] = np.cumsum(np.bincount(parts) > 0)
    return np.asarray(numbers[parts])
