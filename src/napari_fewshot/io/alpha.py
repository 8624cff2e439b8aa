"""Tell transparency from a real band. Most writers call any fourth band alpha unasked."""

import numpy as np

from napari_fewshot.core.arrays import Array

_MIN_SHARE_CLEAR_OR_OPAQUE = 0.8
_MIN_SHARE_OPAQUE = 0.5
_MAX_SAMPLES = 100_000


def is_alpha(band: Array, *, is_declared: bool = True) -> bool:
    """Tell whether nearly all of a band is clear or opaque. If undeclared, most must be opaque."""
    values = np.asarray(band).reshape(-1)
    values = values[:: len(values) // _MAX_SAMPLES + 1]
    is_opaque = values == values.max()
    if not is_declared and is_opaque.mean() < _MIN_SHARE_OPAQUE:
        return False
    return bool((is_opaque | (values == 0)).mean() >= _MIN_SHARE_CLEAR_OR_OPAQUE)
