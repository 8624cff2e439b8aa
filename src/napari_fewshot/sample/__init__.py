"""Sample data, cut from scikit-image's photograph of Greek coins from Pompeii.

The photograph is from the Brooklyn Museum Collection.
"""

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.arrays import Array

LayerData = tuple[Array, dict[str, object], str]
"""A layer as napari takes it from a plugin: its data, its options and its type."""

_CROP_SIDE = 76
_PLANE_SIDE = 256
_COIN_CENTRES = [
    (263, 46),
    (52, 155),
    (124, 206),
    (194, 102),
    (52, 277),
    (124, 45),
    (263, 173),
    (194, 213),
    (124, 271),
    (263, 244),
    (263, 301),
    (52, 335),
]


def coins() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return a stack of twelve close-ups of coins, with labels for its first plane.

    Returns
    -------
    stack : (12, 256, 256) array of uint8
        One coin in each plane, in grey.
    labels : (12, 256, 256) array of uint8
        1 on the first plane's coin, which was found with a threshold, and 0 elsewhere. `fit`
        takes the unpainted planes as unknown.

    Examples
    --------
    >>> from napari_fewshot.sample import coins
    >>> stack, labels = coins()
    >>> stack.shape
    (12, 256, 256)
    >>> [number for number, plane in enumerate(labels) if plane.any()]
    [0]
    """
    from scipy import ndimage
    from skimage import data, filters, transform

    photograph = data.coins()
    planes = []
    for row, column in _COIN_CENTRES:
        top = row - _CROP_SIDE // 2
        left = column - _CROP_SIDE // 2
        crop = photograph[top : top + _CROP_SIDE, left : left + _CROP_SIDE]
        planes.append(transform.resize(crop, (_PLANE_SIDE, _PLANE_SIDE), order=3))
    stack = np.stack(planes)

    is_bright = stack[0] > filters.threshold_otsu(stack[0])
    components, _ = ndimage.label(ndimage.binary_fill_holes(is_bright))
    centre = _PLANE_SIDE // 2
    labels = np.zeros(stack.shape, np.uint8)
    labels[0] = components == components[centre, centre]
    return np.rint(stack * 255).astype(np.uint8), labels


def coin_layers() -> list[LayerData]:
    """Return the coins and their labels as layers, for napari's sample menu."""
    stack, labels = coins()
    return [(stack, {"name": "coins"}, "image"), (labels, {"name": "coins - Labels"}, "labels")]
