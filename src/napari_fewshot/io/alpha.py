"""Tell transparency from a real band. Most writers call any fourth band alpha unasked."""

import numpy as np

from napari_fewshot.core.arrays import Array

_MAX_SHARE_IN_BETWEEN = 0.2
_MIN_SHARE_OPAQUE = 0.5
_FULL_SCALES = (1, 255, 65535)
_MAX_SAMPLES = 100_000


def is_alpha(band: Array, *, is_declared: bool = True) -> bool:
    """Tell whether nearly all of a band is clear or opaque. If undeclared, most must be opaque."""
    values = np.asarray(band).reshape(-1)
    values = values[:: len(values) // _MAX_SAMPLES + 1]
    opaque = (values == values.max()).mean()
    in_between = ((values != 0) & (values != values.max())).mean()
    # A stain on black is mostly 0 too, but seldom at its brightest.
    may_be_mostly_clear = is_declared and values.max() in _FULL_SCALES and opaque > in_between
    is_opaque_enough = opaque >= _MIN_SHARE_OPAQUE or may_be_mostly_clear
    return bool(is_opaque_enough and in_between <= _MAX_SHARE_IN_BETWEEN)
