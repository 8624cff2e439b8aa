"""Tell from a stack's labels what kind of thing each class is, and whether they are complete."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Mask, RGBImage
from napari_fewshot.core.labels import resize_nearest
from napari_fewshot.core.reference import Reference
from napari_fewshot.features.view import View

_JUDGED_SHAPE = (256, 256)
_SHAPE_IN_3D = (96, 96)
_MIN_SHARE_OF_THE_LARGEST = 0.1
_MANY_OBJECTS = 4
_MIN_SHARE_OF_ALL_THAT_SHOWS = 0.6
_NOISE_SIGMA = 3

_MIN_PLANES_OF_A_WHOLE = 5
_MIN_SHARE_OF_PLANES_PAINTED = 0.9
_MAX_AREA_OF_AN_END = 0.6
"""As a share of the largest plane's."""


class Structure(NamedTuple):
    """A followed class's entry in a saved segmenter, so this is a format."""

    parts: int
    """How many objects it has in 3D."""
    largest_share: float
    """The most of a labelled plane that it covers."""

    @classmethod
    def of(cls, stacks: Sequence[Sequence[Reference]], label: int) -> "Structure":
        """Describe a class from the labelled planes of each of some stacks."""
        parts = max(_count_parts(planes, label) for planes in stacks)
        shares = (np.mean(plane.labels == label) for planes in stacks for plane in planes)
        return cls(parts, float(max(shares)))


def is_population(references: Sequence[Reference], label: int, view: View) -> bool:
    """Tell cells and the like, of which new ones can be anywhere, from one structure.

    They are many, or else they are several and the plane shows little else.
    """
    fullest = max(references, key=lambda reference: np.count_nonzero(reference.labels == label))
    mask = resize_nearest(fullest.labels == label, _JUDGED_SHAPE)
    count = _count_objects(fullest.labels == label)
    if not 1 < count < _MANY_OBJECTS:
        return count >= _MANY_OBJECTS
    picture = resize_nearest(view.picture(fullest.region), _JUDGED_SHAPE)
    return _share_explained(picture, mask) >= _MIN_SHARE_OF_ALL_THAT_SHOWS


def unpainted_planes(references: Sequence[Reference], size: int) -> list[int]:
    """List the planes that lack every class, if a volume of `size` planes is labelled throughout.

    Its labels then lie on plane after plane, and at each end they taper or the volume ends.
    """
    areas = {
        max(reference.region.position): np.count_nonzero(reference.labels)
        for reference in references
    }
    painted = sorted(areas)
    if len(painted) < _MIN_PLANES_OF_A_WHOLE:
        return []
    is_next = [second - first == 1 for first, second in pairwise(painted)]
    ends = [end for end in (painted[0], painted[-1]) if 1 < end < size - 2]
    is_cut_off = any(areas[end] > _MAX_AREA_OF_AN_END * max(areas.values()) for end in ends)
    if is_cut_off or np.mean(is_next) < _MIN_SHARE_OF_PLANES_PAINTED:
        return []
    return [*range(painted[0]), *range(painted[-1] + 1, size)]


def _count_parts(references: Sequence[Reference], label: int) -> int:
    """Count a class's objects in 3D, on the labelled planes of one stack."""
    in_order = sorted(references, key=lambda reference: reference.region.position)
    masks = [resize_nearest(reference.labels, _SHAPE_IN_3D) == label for reference in in_order]
    return max(_count_objects(np.stack(masks)), 1)


def _count_objects(mask: Mask) -> int:
    """Count the connected parts of a mask, but for crumbs."""
    from scipy.ndimage import label

    sizes = np.bincount(label(mask)[0].ravel())[1:]
    return int(np.count_nonzero(sizes > _MIN_SHARE_OF_THE_LARGEST * sizes.max(initial=0)))


def _share_explained(picture: RGBImage, mask: Mask) -> float:
    """Return the share of a picture's variance that lies between a mask and the rest."""
    from scipy.ndimage import gaussian_filter

    if mask.all() or not mask.any():
        return 0.0
    smooth = gaussian_filter(picture.astype(np.float32), _NOISE_SIGMA, axes=(0, 1))
    difference = smooth[mask].mean(axis=0) - smooth[~mask].mean(axis=0)
    total = smooth.var(axis=(0, 1)).sum()
    return float(mask.var() * np.square(difference).sum() / total) if total else 0.0
