"""Find the objects of a volume, by the size and shape of those in the references."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Labels
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import report
from napari_fewshot.objects.bodies import Body, connected_bodies
from napari_fewshot.objects.joining import join_bodies
from napari_fewshot.objects.layout import Steps
from napari_fewshot.objects.splitting import split_body
from napari_fewshot.objects.typical import TypicalObject, roundness, typical_object

_OWN_PLANES = 5
"""How many planes stand in for the references of a class that has none."""
_MAX_PIECE = 0.5
"""Without references, only a piece below this share of a typical volume is joined to another."""
_MAX_SPECK_VOLUME = 0.2
"""As a share of a typical object's."""
_MAX_SPECK_AREA = 0.25
"""As a share of a typical object's."""
_MIN_CLEAN_SIDE = 3
_MIN_CLEAN_ROUNDNESS = 0.88


class Volume(NamedTuple):
    """Labels that are read a plane at a time."""

    read: Callable[[int], Labels]
    depth: int
    steps: Steps
    reference_planes: Collection[int]


class Found(NamedTuple):
    """An object, or a speck that is too small to be one."""

    body: Body
    is_speck: bool


def find_objects_3d(volume: Volume, references: Mapping[int, TypicalObject]) -> list[Found]:
    """Share out all of a volume's labelled voxels, in the order of the objects' first planes.

    A class that `references` lacks is judged by its own objects in this volume.
    """

    def read(plane: int) -> Labels:
        if volume.depth > 1:
            report("Finding the objects", plane, volume.depth)
        return volume.read(plane)

    by_class = defaultdict(list)
    for body in connected_bodies(map(read, range(volume.depth))):
        by_class[body.label].append(body)
    found: list[Found] = []
    for label, bodies in by_class.items():
        if len(by_class) > MAX_CLASSES:  # Then the labels number objects already.
            found += (Found(body, is_speck=False) for body in bodies)
        else:
            found += _find_in_class(bodies, volume, references.get(label))
    return sorted(found, key=lambda each: (each.body.start, each.body.label, each.body.box))


def _find_in_class(
    bodies: Sequence[Body], volume: Volume, reference: TypicalObject | None
) -> list[Found]:
    typical = reference or _own_typical_object(bodies, volume)
    parts = []
    for done, body in enumerate(bodies):
        if volume.depth > 1:
            report("Splitting the objects", done, len(bodies))
        parts += split_body(body, typical, volume.steps)
    voxels = typical.voxels(volume.steps, max(body.depth for body in bodies))
    max_piece = math.inf if reference else _MAX_PIECE * voxels

    def is_speck(body: Body) -> bool:
        is_small = body.voxels < _MAX_SPECK_VOLUME * voxels
        is_narrow = body.max_area < _MAX_SPECK_AREA * typical.area
        return is_small and is_narrow and not _is_meant(body, volume)

    joined = join_bodies(parts, max_piece, volume.reference_planes)
    return [Found(body, is_speck(body)) for body in joined]


def _own_typical_object(bodies: Sequence[Body], volume: Volume) -> TypicalObject:
    """Describe a class from planes that are spread evenly over its voxels."""
    areas = np.zeros(volume.depth)
    for body in bodies:
        areas[body.start : body.stop] += body.voxels / body.depth
    shares = (np.arange(_OWN_PLANES) + 0.5) / _OWN_PLANES
    planes = np.unique(np.searchsorted(areas.cumsum(), shares * areas.sum()))
    masks = (volume.read(plane) == bodies[0].label for plane in planes.tolist())
    return typical_object(masks, volume.steps)


def _is_meant(body: Body, volume: Volume) -> bool:
    """Tell a small object from noise: a person drew it, or it is solid and round."""
    if min(body.box.shape) < _MIN_CLEAN_SIDE:
        return False
    if any(plane in volume.reference_planes for plane in range(body.start, body.stop)):
        return True
    is_deep = body.depth >= min(_MIN_CLEAN_SIDE, volume.depth)
    return is_deep and roundness(body.mask()) >= _MIN_CLEAN_ROUNDNESS
