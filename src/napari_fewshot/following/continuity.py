"""Tell a volume or a film from a stack of unrelated pictures."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Region
from napari_fewshot.features.sampling import spread_evenly
from napari_fewshot.features.view import View
from napari_fewshot.following.planes import Course

_COMPARED_PAIRS = 6
_THUMBNAIL_SIDE = 64
_DETAIL_SIGMAS = (0.7, 3)
_MAX_SHIFT = 8
_MIN_STEPS_APART = 2

# Correlations. Chest X-rays of different people reach 0.6, but as much for any two of them.
_ALWAYS_CONTINUOUS = 0.75
_NEVER_CONTINUOUS = 0.4
_MIN_LEAD_OVER_DISTANT_PLANES = 0.15


def find_course(
    image: Image, view: View, labelled: Sequence[Region] = (), *, is_forced: bool = False
) -> Course | None:
    """Find the axes along which a stack's planes continue one another, if there are any.

    The `labelled` planes are sure to show something. With `is_forced`, the images are not asked.
    """
    shape = image.stack_shape
    names = [axis.name for axis in image.label_axes if axis.name not in "yx"]
    plane = labelled[0] if labelled else image.plane(tuple(size // 2 for size in shape))
    axes = [
        axis
        for axis, size in enumerate(shape)
        if size > 1 and (is_forced or image.section or _is_continuous(plane, axis, view))
    ]
    if not axes:
        return None
    in_space = [axis for axis in axes if names[axis] != "t"]
    depth = max(in_space or axes, key=lambda axis: (names[axis] == "z", axis))
    others = [axis for axis in axes if axis != depth]
    time = max(others, key=lambda axis: (names[axis] == "t", axis), default=None)
    is_film = names[depth] == "t" or (names[depth] == "q" and time is None and image.is_rgb)
    return Course(shape, depth, is_film, time)


def _is_continuous(plane: Region, axis: int, view: View) -> bool:
    """Tell whether neighbours along an axis through `plane` share more than distant planes do."""
    size = plane.image.stack_shape[axis]

    @cache
    def detail(index: int) -> Array:
        position = (*plane.position[:axis], index, *plane.position[axis + 1 :])
        return _detail(plane.image.plane(position), view)

    own = plane.position[axis]
    starts = {*spread_evenly(size - 1, _COMPARED_PAIRS), max(own - 1, 0), min(own, size - 2)}
    near = _correlation([(detail(start), detail(start + 1)) for start in starts])
    if not _NEVER_CONTINUOUS < near < _ALWAYS_CONTINUOUS:
        return near >= _ALWAYS_CONTINUOUS
    read = starts | {start + 1 for start in starts}
    apart = max(size / 3, _MIN_STEPS_APART)
    distant = [
        (detail(one), detail(other)) for one in read for other in read if other - one >= apart
    ]
    return bool(distant) and near - _correlation(distant) > _MIN_LEAD_OVER_DISTANT_PLANES


def _detail(plane: Region, view: View) -> Array:
    """Make a thumbnail without its noise, and without the shading that all such pictures share."""
    from scipy.ndimage import gaussian_filter

    picture = PIL.Image.fromarray(view.read(plane, plane.shape).tile.rgb).convert("F")
    thumbnail = np.asarray(picture.resize((_THUMBNAIL_SIDE,) * 2, PIL.Image.Resampling.BOX))
    fine, coarse = (gaussian_filter(thumbnail, sigma) for sigma in _DETAIL_SIGMAS)
    detail: Array = fine - coarse
    return detail


def _correlation(pairs: Sequence[tuple[Array, Array]]) -> float:
    """Pool the correlations of some pairs, each at its best shift. Empty ones weigh little."""
    padded = (_THUMBNAIL_SIDE + _MAX_SHIFT,) * 2
    shifts = np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1)
    products = 0.0
    lengths = 0.0
    for one, other in pairs:
        spectrum = np.fft.rfft2(one, padded) * np.fft.rfft2(other, padded).conj()
        products += np.fft.irfft2(spectrum, padded)[np.ix_(shifts, shifts)].max()
        lengths += float(np.linalg.norm(one) * np.linalg.norm(other))
    return products / lengths if lengths else 0.0
