"""Clean a mask by opening and closing it (section 4.4), sparing what the references show.

The isotropic operations use a distance transform, so their cost does not grow with the disc. That
needs both true and false pixels: given only one kind, it invents the other beside a corner.
"""

from collections.abc import Sequence

import numpy as np
from skimage.morphology import isotropic_closing, isotropic_dilation, isotropic_erosion

from napari_fewshot.core.arrays import Mask, Shape
from napari_fewshot.methods.cps.density import iou

_MIN_IOU_AFTER_REFINING = 0.95


def open_then_close(mask: Mask, radius: float) -> Mask:
    """Remove specks and then fill holes, with a disc of `radius` pixels (Eq. 20).

    An opening that would erase everything is skipped.
    """
    if radius < 1 or not mask.any():
        return mask
    eroded = _erode(mask, radius)
    opened = isotropic_dilation(eroded, radius) if eroded.any() else mask
    # The margin stops closing from joining an object to the image's edge.
    margin = int(radius) + 1
    closed: Mask = isotropic_closing(np.pad(opened, margin), radius)
    return closed[margin:-margin, margin:-margin]


def radius_in_pixels(fraction: float, shape: Shape) -> float:
    """Convert a radius from a fraction of the image's side, the geometric mean, to pixels."""
    return fraction * float(np.sqrt(shape[0] * shape[1]))


def choose_radius(masks: Sequence[Mask], max_fraction: float) -> float:
    """Choose the largest disc that leaves every true mask nearly as it is, or 0 if none does.

    The candidates are `max_fraction` of the image's side, a half of that, and a quarter.
    """
    for fraction in (max_fraction, max_fraction / 2, max_fraction / 4):
        if all(_survives(mask, radius_in_pixels(fraction, mask.shape)) for mask in masks):
            return fraction
    return 0.0


def _survives(mask: Mask, radius: float) -> bool:
    if not _erode(mask, radius).any():
        return False
    return iou(open_then_close(mask, radius), mask) >= _MIN_IOU_AFTER_REFINING


def _erode(mask: Mask, radius: float) -> Mask:
    if mask.all():
        return mask
    eroded: Mask = isotropic_erosion(mask, radius)
    return eroded
