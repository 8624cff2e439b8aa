"""Post-hoc mask refinement (section 4.4), with a disc that spares what the references show."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt

from napari_fewshot.methods.cps.density import Mask, iou

_KEPT_IOU = 0.95


def open_then_close(mask: Mask, radius: float) -> Mask:
    """Eq. 20, with a disc of `radius` pixels. If opening would erase everything, it is skipped."""
    if radius < 1:
        return mask
    opened = _dilate(_erode(mask, radius), radius)
    # The margin stops closing from joining an object to the image's edge.
    margin = int(radius) + 1
    padded = np.pad(opened if opened.any() else mask, margin)
    return _erode(_dilate(padded, radius), radius)[margin:-margin, margin:-margin]


def radius_in_pixels(share: float, shape: tuple[int, ...]) -> float:
    return share * float(np.sqrt(shape[0] * shape[1]))


def choose_radius(masks: Sequence[Mask], largest: float) -> float:
    """`largest`, or a half or a quarter of it: the first that leaves every true mask nearly as it is. Else 0."""

    def spares(mask: Mask, share: float) -> bool:
        radius = radius_in_pixels(share, mask.shape)
        return (
            bool(_erode(mask, radius).any())
            and iou(open_then_close(mask, radius), mask) >= _KEPT_IOU
        )

    shares = (largest, largest / 2, largest / 4)
    return next((share for share in shares if all(spares(mask, share) for mask in masks)), 0.0)


def _dilate(mask: Mask, radius: float) -> Mask:
    # By distance, so that the cost does not grow with the disc.
    return distance_transform_edt(~mask) <= radius if mask.any() else mask


def _erode(mask: Mask, radius: float) -> Mask:
    return ~_dilate(~mask, radius)
