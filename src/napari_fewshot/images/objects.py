"""Split a class's mask into numbered objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Two bulges are two objects where the neck between them is narrower than this share of the smaller one.
_NECK = 0.9


def split_objects(mask: NDArray[np.bool_]) -> NDArray[Any]:
    """1, 2, ... for each object. Every pixel of the mask belongs to one. It needs no size: only ratios count."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    objects, count = np.zeros_like(pieces), 0
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        piece = pieces[box] == number
        parts = _split(piece)
        objects[box][piece] = parts[piece] + count
        count += parts.max()
    return np.asarray(objects)


def _split(piece: NDArray[np.bool_]) -> NDArray[Any]:
    from scipy import ndimage
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    if min(piece.shape) < 5:
        return np.ones(piece.shape, np.int32)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(np.pad(piece, 1)), 1)
    seeds, count = ndimage.label(local_maxima(reconstruction(depth * _NECK, depth)), np.ones((3, 3)))
    if count < 2:
        return piece.astype(np.int32)
    parts: NDArray[Any] = watershed(-depth, seeds, mask=np.pad(piece, 1), connectivity=2)[1:-1, 1:-1]
    return np.where(piece, np.unique(parts[piece]).searchsorted(parts) + 1, 0)
