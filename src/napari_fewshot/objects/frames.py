"""Find, measure and number the objects of an image, one plane or one volume at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Labels
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import Region
from napari_fewshot.objects.bodies import paint
from napari_fewshot.objects.instances import split_classes
from napari_fewshot.objects.layout import Layout, Position
from napari_fewshot.objects.numbering import Numbering
from napari_fewshot.objects.properties import PixelSums
from napari_fewshot.objects.tracking import Spots, Tracker
from napari_fewshot.objects.typical import VARIANCE_WITHIN_A_PIXEL, TypicalObject, typical_object
from napari_fewshot.objects.volumes import Volume, find_objects_3d

Row = dict[str, str | int | float]

_MAX_REFERENCE_PLANES = 16
_MAX_DRIFT = 1 / 3
"""From one frame to the next, as a share of a plane's longer side."""


class LabelledPlane(NamedTuple):
    """A plane to measure."""

    region: Region
    read: Callable[[], Labels]
    """Returns its labels."""
    columns: Row
    """What its rows start with, such as the image's name."""
    is_reference: bool = False
    """Whether a person drew or accepted its labels."""


class Frame(NamedTuple):
    """The objects of one plane, or of one volume, at one time. Each array has an item for each."""

    planes: Sequence[LabelledPlane]
    labels: Labels
    numbers: Labels
    """0 for a speck."""
    first_planes: Array
    """Indices into `planes`."""
    depths: Array
    """The number of planes that each spans."""
    sums: PixelSums


class FrameFinder:
    """Goes through the planes of one image. It keeps their sums, and not their pixels."""

    def __init__(
        self, image: Image, layout: Layout, *, is_tracked: bool, numbering: Numbering | None
    ) -> None:
        """`numbering` is filled with each pixel's object."""
        self._image = image
        self._layout = layout
        self._is_tracked = is_tracked and layout.time_axis is not None
        self._numbering = numbering
        self._new_numbers = count(1)
        self._trackers: dict[Position, Tracker] = {}

    def in_planes(self, planes: Sequence[LabelledPlane]) -> Iterator[Frame]:
        """Yield the objects of each plane by itself."""
        for plane in planes:
            objects, labels = split_classes(plane.read())
            frame = self._new_frame([plane], labels)
            self._add_plane(frame, plane.region, objects)
            self._number(frame, np.ones(len(labels), bool), in_3d=False)
            yield frame

    def in_volumes(self, planes: Sequence[LabelledPlane], *, keep_specks: bool) -> Iterator[Frame]:
        """Yield the objects of each volume."""
        references = self._typical_objects([plane for plane in planes if plane.is_reference])
        volumes = defaultdict(list)
        for plane in planes:
            volumes[self._layout.volume_of(plane.region.position)].append(plane)
        for volume_planes in volumes.values():
            yield self._measure_volume(volume_planes, references, keep_specks=keep_specks)

    def _measure_volume(
        self,
        planes: Sequence[LabelledPlane],
        references: dict[int, TypicalObject],
        *,
        keep_specks: bool,
    ) -> Frame:
        shape = self._image.plane_shape
        by_depth = {self._layout.depth_of(plane.region.position): plane for plane in planes}

        def read(depth: int) -> Labels:
            return by_depth[depth].read() if depth in by_depth else np.zeros(shape, np.uint8)

        reference_planes = {depth for depth, plane in by_depth.items() if plane.is_reference}
        volume = Volume(read, max(by_depth) + 1, self._layout.steps, reference_planes)
        found = find_objects_3d(volume, references)
        bodies = [each.body for each in found]
        frame = self._new_frame(planes, [body.label for body in bodies])
        frame.first_planes[:] = np.searchsorted(list(by_depth), [body.start for body in bodies])
        frame.depths[:] = [body.depth for body in bodies]
        for depth, objects in enumerate(paint(bodies, volume.depth, shape)):
            if depth in by_depth:
                self._add_plane(frame, by_depth[depth].region, objects)
        is_object = np.array([keep_specks or not each.is_speck for each in found], bool)
        self._number(frame, is_object, in_3d=True)
        return frame

    def _typical_objects(self, references: Sequence[LabelledPlane]) -> dict[int, TypicalObject]:
        """Describe each class of the references."""
        step = max(math.ceil(len(references) / _MAX_REFERENCE_PLANES), 1)
        planes = references[::step]
        classes = classes_in(plane.read() for plane in planes)
        described = {}
        for label in classes if len(classes) <= MAX_CLASSES else ():
            masks = (plane.read() == label for plane in planes)
            described[label] = typical_object(masks, self._layout.steps)
        return described

    def _new_frame(self, planes: Sequence[LabelledPlane], labels: Sequence[int]) -> Frame:
        size = len(labels)
        return Frame(
            planes,
            labels=np.array(labels, np.int64),
            numbers=np.zeros(size, np.int64),
            first_planes=np.zeros(size, np.int32),
            depths=np.ones(size, np.int32),
            sums=PixelSums.zeros(size, self._image.channels, with_spread=self._is_tracked),
        )

    def _add_plane(self, frame: Frame, region: Region, objects: Labels) -> None:
        if self._image.plane_count > 1:
            report("Measuring the planes", region.plane_number, self._image.plane_count)
        if not objects.any():
            return
        frame.sums.add_plane(objects, region.read(), self._layout.depth_of(region.position))
        if self._numbering:
            self._numbering.add(region.position, objects, frame.numbers)

    def _number(self, frame: Frame, is_object: Array, *, in_3d: bool) -> None:
        """Give a frame's objects new numbers, or those that they had in the frame before."""
        if not self._is_tracked:
            frame.numbers[is_object] = [next(self._new_numbers) for _ in range(is_object.sum())]
            return
        steps = np.array(self._layout.steps)
        series = self._layout.series_of(frame.planes[0].region.position, in_3d=in_3d)
        if series not in self._trackers:
            max_drift = _MAX_DRIFT * max(self._image.plane_shape * steps[1:])
            self._trackers[series] = Tracker(self._new_numbers, max_drift)
        sums = frame.sums
        spreads = (sums.spreads + VARIANCE_WITHIN_A_PIXEL * np.eye(3)) * np.outer(steps, steps)
        spots = Spots(frame.labels, sums.area, sums.centres * steps, spreads)
        frame.numbers[is_object] = self._trackers[series].follow(spots.where(is_object))
