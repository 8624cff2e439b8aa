"""Tell labels that number the objects of one class from labels that are classes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask, border_of
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.reference import Reference

Verdict = Literal["objects", "classes", "unclear"]

# The fewer the values, the more must speak for objects.
_MIN_VALUES = 3
_MIN_VALUES_THAT_STAND_OUT = 4
_MIN_VALUES_THAT_ARE_COMPACT = 5
_MIN_VALUES_OF_ANY_SHAPE = 9

_MAX_PIECES_OF_A_FEW_OBJECTS = 1.2
_MAX_PIECES_OF_MANY_OBJECTS = 2
_MAX_QUARTILE_RATIO = 3
_MIN_COSINE = 0.8
_MIN_SHARE_ALIKE = 0.8
_MIN_SOLIDITY = 0.75
_MAX_SHARE_UNLABELLED = 0.18
_MIN_BACKGROUND = 0.05
_MAX_PLANES = 8
_MAX_SIDE = 1024
_SMOOTHING = 1.5


class _Appearance(NamedTuple):
    """How the values of one plane look."""

    contrasts: Array
    """(values, features): how each differs from the background, in each channel and its grain."""
    areas: Array
    solidities: Array
    share_unlabelled: float
    """Of the pixels that look like the labelled ones. Among organs it is high, among cells low."""


def judge_values(references: Sequence[Reference]) -> Verdict:
    """Values are objects if each is in one piece, and all look alike."""
    from skimage.measure import label

    values = classes_in(reference.labels for reference in references)
    if len(values) < _MIN_VALUES:
        return "classes"
    references = references[:: max(len(references) // _MAX_PLANES, 1)]
    sections = sum(len(classes_in([reference.labels])) for reference in references)
    pieces = sum(label(reference.labels, return_num=True)[1] for reference in references)
    if len(values) > MAX_CLASSES:
        return "objects" if pieces <= _MAX_PIECES_OF_MANY_OBJECTS * sections else "classes"
    if pieces > _MAX_PIECES_OF_A_FEW_OBJECTS * sections + 1:
        return "classes"
    looks = [look for reference in references if (look := _appearance(reference))]
    if not looks or not _differ_in_one_way(np.vstack([look.contrasts for look in looks])):
        return "classes"

    small, large = np.percentile(np.concatenate([look.areas for look in looks]), [25, 75])
    have_one_size = large <= _MAX_QUARTILE_RATIO * small
    solidities = np.concatenate([look.solidities for look in looks])
    are_compact = (solidities >= _MIN_SOLIDITY).mean() >= _MIN_SHARE_ALIKE
    stand_out = np.median([look.share_unlabelled for look in looks]) <= _MAX_SHARE_UNLABELLED
    if are_compact and stand_out:
        if len(values) >= _MIN_VALUES_THAT_STAND_OUT:
            return "objects"
        return "unclear" if values == (1, 2, 3) and have_one_size else "classes"
    needed = _MIN_VALUES_THAT_ARE_COMPACT if are_compact else _MIN_VALUES_OF_ANY_SHAPE
    return "objects" if have_one_size and len(values) >= needed else "classes"


def _differ_in_one_way(contrasts: Array) -> bool:
    """Cells may be bright or dim, but are not one red and one green, or one dark and one bright."""
    typical = np.median(contrasts, axis=0)
    lengths = np.linalg.norm(contrasts, axis=1) * np.linalg.norm(typical)
    return bool((contrasts @ typical > _MIN_COSINE * lengths).mean() >= _MIN_SHARE_ALIKE)


def _appearance(reference: Reference) -> _Appearance | None:
    """Describe a plane's values. None if it has too little background to compare them with."""
    from skimage.measure import regionprops

    step = max(max(reference.region.shape) // _MAX_SIDE, 1)
    stored = reference.region.read()[::step, ::step]
    pixels = np.nan_to_num(np.ma.filled(stored.astype(np.float32), 0), posinf=0, neginf=0)
    known = reference.known[::step, ::step] & ~np.ma.getmaskarray(stored).any(axis=-1)
    labels = np.where(known, reference.labels[::step, ::step], 0)
    is_background = known & (labels == 0)
    values = classes_in([labels])
    if not values or is_background.sum() <= _MIN_BACKGROUND * known.sum():
        return None
    features = np.concatenate([pixels, np.hypot(*np.gradient(pixels, axis=(0, 1)))], axis=-1)
    # Medians, so that neither an object's outline nor a speck counts.
    medians = np.array([np.median(features[labels == value], axis=0) for value in values])
    shapes = regionprops(np.searchsorted([0, *values], labels))
    border = border_of(labels)
    uncut = [shape for shape, value in zip(shapes, values, strict=True) if value not in border]
    return _Appearance(
        contrasts=medians - np.median(features[is_background], axis=0),
        areas=np.array([shape.area for shape in (uncut if len(uncut) > 1 else shapes)]) * step**2,
        solidities=np.array([shape.solidity for shape in shapes]),
        share_unlabelled=_share_unlabelled(pixels, labels, is_background),
    )


def _share_unlabelled(pixels: Array, labels: Labels, is_background: Mask) -> float:
    from scipy.ndimage import gaussian_filter

    smooth = gaussian_filter(pixels, _SMOOTHING, axes=(0, 1))
    low, high = np.percentile(smooth[labels > 0], [25, 75], axis=0)
    is_like = ((smooth >= low) & (smooth <= high)).all(axis=-1)
    return float(is_background[is_like].mean()) if is_like.any() else 0
