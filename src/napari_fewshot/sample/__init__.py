"""Sample data, cut from scikit-image's photograph of Greek coins from Pompeii (Brooklyn Museum Collection)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_CROP, _SIDE = 76, 256
_CENTRES = [
    *[(263, 46), (52, 155), (124, 206), (194, 102), (52, 277), (124, 45)],
    *[(263, 173), (194, 213), (124, 271), (263, 244), (263, 301), (52, 335)],
]


def coins() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A stack of twelve close-ups, and labels for its first plane alone, made with a threshold."""
    from scipy import ndimage
    from skimage import data, filters, transform

    photograph = data.coins()
    corners = [(row - _CROP // 2, column - _CROP // 2) for row, column in _CENTRES]
    crops = [photograph[top : top + _CROP, left : left + _CROP] for top, left in corners]
    stack = np.stack([transform.resize(crop, (_SIDE, _SIDE), order=3) for crop in crops])

    regions, _ = ndimage.label(
        ndimage.binary_fill_holes(stack[0] > filters.threshold_otsu(stack[0]))
    )
    labels = np.zeros(stack.shape, np.uint8)
    labels[0] = regions == regions[_SIDE // 2, _SIDE // 2]
    return np.rint(stack * 255).astype(np.uint8), labels


def coin_layers() -> list[tuple[Any, dict[str, Any], str]]:
    stack, labels = coins()
    return [(stack, {"name": "coins"}, "image"), (labels, {"name": "coins - Labels"}, "labels")]
