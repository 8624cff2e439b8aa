"""Find the planes of a volume on which its labels were painted, in any of the three directions."""

from dataclasses import replace

import numpy as np

from napari_fewshot.core.arrays import Array, Mask
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import load

_MIN_SHARE_WITHOUT_NEIGHBOURS = 0.5
_MIN_SHARE_OF_A_SURFACE = 0.4
_MIN_SHARE_EXPLAINED = 0.98

PaintedPlanes = dict[int, list[int]]
"""For each axis, the indices along it at which a plane was painted."""


def find_crossing_planes(pair: LabelledImage) -> PaintedPlanes:
    """Find a volume's painted planes, if some cross its own. Otherwise, return none."""
    image = pair.image
    is_volume = len(image.shape) == 3 and all(axis.name != "t" for axis in image.axes)
    is_at_hand = isinstance(pair.labels, np.ndarray) or image.section is not None
    if not (is_volume and is_at_hand and tuple(pair.labels.shape) == image.shape):
        return {}
    labels = load(pair.labels, (slice(None),))
    found = {axis: lone for axis in image.plane_axes if (lone := _lone_planes(labels, axis))}
    if not found:
        return {}
    (own_axis,) = {0, 1, 2} - set(image.plane_axes)
    if own := _lone_planes(labels, own_axis):
        found[own_axis] = own
    painted = np.ma.filled(labels, 0) > 0
    explained = np.count_nonzero(painted & on_planes(found, image.shape))
    return found if explained >= _MIN_SHARE_EXPLAINED * np.count_nonzero(painted) else {}


def on_planes(planes: PaintedPlanes, shape: tuple[int, ...]) -> Mask:
    """Mark the voxels that lie on some planes."""
    marked = np.zeros(shape, bool)
    for axis, indices in planes.items():
        np.moveaxis(marked, axis, 0)[indices] = True
    return marked


def cut_as_painted(pair: LabelledImage) -> LabelledImage:
    """Cut a volume along its painted planes, if none of those is one of its own."""
    planes = find_crossing_planes(pair)
    if not planes or not planes.keys() <= set(pair.image.plane_axes):
        return pair
    return replace(pair, image=pair.image.cut_across(max(planes, key=lambda it: len(planes[it]))))


def _lone_planes(labels: Array, axis: int) -> list[int]:
    """List the planes across an axis whose labels are a surface that their neighbours lack."""
    planes = np.moveaxis(np.ma.filled(labels, 0), axis, 0)
    lone = []
    for index in np.flatnonzero(planes.any(axis=(1, 2))).tolist():
        mask = planes[index] > 0
        area = np.count_nonzero(mask)
        neighbours = [
            planes[other] > 0 for other in (index - 1, index + 1) if 0 <= other < len(planes)
        ]
        alone = np.count_nonzero(mask & ~np.any(neighbours, axis=0))
        # Where another painted plane crosses this one, it leaves only a line.
        surface = np.count_nonzero(mask[1:, 1:] & mask[:-1, 1:] & mask[1:, :-1])
        if (
            alone > _MIN_SHARE_WITHOUT_NEIGHBOURS * area
            and surface > _MIN_SHARE_OF_A_SURFACE * area
        ):
            lone.append(index)
    return lone
