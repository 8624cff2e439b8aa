"""Make tables of count, area, volume and mean intensity, by class or by object."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

import numpy as np

from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.io.units import format_volume
from napari_fewshot.objects.frames import Frame, FrameFinder, LabelledPlane, Row
from napari_fewshot.objects.layout import Layout
from napari_fewshot.objects.numbering import Numbering
from napari_fewshot.objects.properties import PixelSums

Grouping = Literal["classes", "objects", "objects-3d", "volumes"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
IN_3D: tuple[Grouping, ...] = ("objects-3d", "volumes")
BY_OBJECT: tuple[Grouping, ...] = ("objects", "objects-3d")


class Measurements:
    """The objects in some planes of one image."""

    def __init__(
        self,
        image: Image,
        planes: Sequence[LabelledPlane],
        by: Grouping,
        class_names: Mapping[int, str],
        layout: Layout | None = None,
        *,
        keep_specks: bool = False,
        with_numbering: bool = False,
    ) -> None:
        """Measure planes, which are in the image's order. `layout` overrules the image's axes."""
        self.by = by
        self.layout = layout or Layout.of(image.label_axes)
        self.plane_count = len(planes)
        self.numbering = Numbering(image.plane_shape) if with_numbering else None
        self._class_names = dict(class_names)
        self._intensity_columns = _intensity_columns(image.channels)
        is_tracked = by in BY_OBJECT
        finder = FrameFinder(image, self.layout, is_tracked=is_tracked, numbering=self.numbering)
        if by in IN_3D:
            self._frames = list(finder.in_volumes(planes, keep_specks=keep_specks))
        else:
            self._frames = list(finder.in_planes(planes))
        if self.numbering:
            highest = (frame.numbers.max(initial=0) for frame in self._frames)
            self.numbering.highest = int(max(highest, default=0))

    @property
    def classes(self) -> set[int]:
        """The labels that were found in any plane."""
        return _classes_in(self._frames)

    @property
    def has_volumes(self) -> bool:
        """Whether the planes lie on top of each other, and not only after each other."""
        return self.layout.depth_axis is not None

    @property
    def specks(self) -> int:
        """The number of pieces that were too small to count as objects."""
        return sum(int(np.count_nonzero(frame.numbers == 0)) for frame in self._frames)

    def keep_numbers_of(self, earlier: Numbering) -> None:
        """Give the objects that are still there the numbers that they had. Needs a numbering."""
        assert self.numbering is not None
        self.numbering.carry_over(earlier, (frame.numbers for frame in self._frames))

    def class_rows(self, expected: Iterable[int] = ()) -> list[Row]:
        """Return a row for each plane and class, also for `expected` ones that a plane lacks."""
        return [
            self._place_columns(frame.planes[0]) | row
            for frame in self._frames
            for row in self._class_totals([frame], expected, with_volume=False)
        ]

    def volume_rows(self, expected: Iterable[int] = ()) -> list[Row]:
        """Return a row for each volume and class, also for `expected` ones that a volume lacks."""
        volumes = defaultdict(list)
        for frame in self._frames:
            volumes[self.layout.volume_of(frame.planes[0].region.position)].append(frame)
        rows = []
        for frames in volumes.values():
            columns = self._place_columns(frames[0].planes[0])
            columns.pop("state", None)  # It is only the first plane's.
            columns["planes"] = sum(len(frame.planes) for frame in frames)
            totals = self._class_totals(frames, expected, with_volume=self.has_volumes)
            rows += [columns | row for row in totals]
        return rows

    def total_rows(self) -> list[Row]:
        """Return a row for each class over all planes, or over each volume if there are any."""
        if self.has_volumes:
            return self.volume_rows()
        return self._class_totals(self._frames, (), with_volume=False)

    def object_rows(self) -> list[Row]:
        """Return a row for each object and frame. It starts as the object's first plane does."""
        with_volume = self.by in IN_3D and self.has_volumes
        rows = []
        for frame in self._frames:
            measured = self._measured_columns(frame.sums, with_volume=with_volume)
            centres = frame.sums.centres.tolist()
            for index in np.argsort(frame.numbers).tolist():
                if not frame.numbers[index]:
                    continue
                row = self._place_columns(frame.planes[frame.first_planes[index]])
                row |= self._class_columns(int(frame.labels[index]))
                row["object"] = int(frame.numbers[index])
                if self.by in IN_3D:
                    row["planes"] = int(frame.depths[index])
                row |= measured[index]
                if with_volume:
                    row["z"] = centres[index][0]
                row["y"], row["x"] = centres[index][1:]
                rows.append(row)
        return rows

    def _class_totals(
        self, frames: Sequence[Frame], expected: Iterable[int], *, with_volume: bool
    ) -> list[Row]:
        """Return a row for each class, over some frames."""
        labels = sorted(_classes_in(frames).union(expected))
        sums = PixelSums.zeros(len(labels), len(self._intensity_columns))
        counts = np.zeros(len(labels), int)
        specks = np.zeros(len(labels), int)
        for frame in frames:
            groups = np.searchsorted(labels, frame.labels)
            sums.add_groups(frame.sums, groups)
            np.add.at(counts, groups[frame.numbers > 0], 1)
            np.add.at(specks, groups[frame.numbers == 0], 1)
        rows = []
        for index, measured in enumerate(self._measured_columns(sums, with_volume=with_volume)):
            row = self._class_columns(labels[index])
            row["count"] = int(counts[index])
            if self.by in IN_3D:
                row["specks"] = int(specks[index])
            rows.append(row | measured)
        return rows

    def _place_columns(self, plane: LabelledPlane) -> Row:
        columns = dict(plane.columns)
        if self.layout.time_axis is not None:
            columns["frame"] = self.layout.frame_of(plane.region.position)
        return columns

    def _class_columns(self, label: int) -> Row:
        return {"label": label, "class": self._class_names.get(label, "")}

    def _measured_columns(self, sums: PixelSums, *, with_volume: bool) -> list[Row]:
        pixel_area, area_unit = self.layout.pixel_area
        voxel_volume, volume_unit = self.layout.voxel_volume
        rows = []
        for pixels, means in zip(sums.area.tolist(), sums.mean_intensities.tolist(), strict=True):
            row: Row = {}
            if with_volume:
                row |= {"volume": pixels * voxel_volume, "volume_unit": volume_unit}
            row |= {"area": pixels * pixel_area, "unit": area_unit}
            row.update(zip(self._intensity_columns, means, strict=True))
            rows.append(row)
        return rows


def table_of(measured: Sequence[Measurements]) -> list[Row]:
    """Join the rows of several images. By class, each plane or volume gets a row for every one."""
    classes: set[int] = set()
    for measurements in measured:
        classes |= measurements.classes
    if len(classes) > MAX_CLASSES:  # Then they number objects, which no plane is said to lack.
        classes = set()
    rows = []
    for measurements in measured:
        if measurements.by == "classes":
            rows += measurements.class_rows(classes)
        elif measurements.by == "volumes":
            rows += measurements.volume_rows(classes)
        else:
            rows += measurements.object_rows()
    return rows


def describe_volume(row: Row) -> str:
    """Put a row of `volume_rows` into words, such as "spleen 349 mL"."""
    name = row["class"] or f"Label {row['label']}"
    text = f"{name} {format_volume(float(row['volume']), str(row['volume_unit']))}"
    return f"{text} in frame {row['frame']}" if "frame" in row else text


def _classes_in(frames: Iterable[Frame]) -> set[int]:
    return {label for frame in frames for label in np.unique(frame.labels).tolist()}


def _intensity_columns(channels: int) -> list[str]:
    if channels == 1:
        return ["mean_intensity"]
    return [f"mean_intensity_{channel}" for channel in range(channels)]
