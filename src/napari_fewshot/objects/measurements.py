"""Make tables of area, count and mean intensity, by class or by object."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from napari_fewshot.core.arrays import Labels
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import Region
from napari_fewshot.io import units
from napari_fewshot.objects.instances import split_objects
from napari_fewshot.objects.linking import link_objects
from napari_fewshot.objects.properties import PixelSums, Properties, properties_by, sum_pixels

Row = dict[str, str | int | float]
Grouping = Literal["classes", "objects", "objects-3d"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


class LabelledPlane(NamedTuple):
    """A plane to measure, with its labels."""

    region: Region
    labels: Labels
    columns: Row
    """What its rows start with, such as the image's name."""


class _Section(NamedTuple):
    """The part of an object that lies in one plane. In 2D, that is the whole object."""

    plane: int
    """Counted among the planes that were measured."""
    label: int
    number: int
    """The object's, from 1."""


class _NumberedPlane(NamedTuple):
    """A plane that has been measured, for the next one's objects to link to."""

    position: tuple[int, ...]
    labels: Labels
    numbers: Labels


class Measurements:
    """The objects in some planes of one image. It keeps their sums, and not the image."""

    def __init__(
        self,
        image: Image,
        planes: Iterable[LabelledPlane],
        by: Grouping,
        class_names: Mapping[int, str],
        pixel_area: tuple[float, str] | None = None,
        numbered: Labels | None = None,
    ) -> None:
        """Measure the planes, one at a time.

        `pixel_area`, with its unit, overrules the image's. `numbered`, an array of the shape of
        the image's labels, is filled with each object's number.
        """
        self.by = by
        self.numbered = numbered
        self._class_names = dict(class_names)
        self._pixel_area, self._unit = pixel_area or units.pixel_area(image.pixel_size)
        self._intensity_columns = _intensity_columns(image.channels)
        self._plane_columns: list[Row] = []
        self._sections: list[_Section] = []
        self._first_sections: list[_Section] = []  # One for each object.
        self._sums: list[PixelSums] = []

        previous = None
        for done, plane in enumerate(planes):
            if image.plane_count > 1:
                report("Measuring the planes", done, image.plane_count)
            position = plane.region.position
            if previous and not _is_next(previous.position, position):
                previous = None
            sections, object_numbers = self._add_plane(plane, previous)
            if by != "objects-3d" and numbered is None:
                continue
            numbers = object_numbers[sections]
            if by == "objects-3d":
                previous = _NumberedPlane(position, plane.labels, numbers)
            if numbered is not None:
                numbered[plane.region.index] = numbers

    @property
    def classes(self) -> set[int]:
        """The labels that were found in any plane."""
        return {section.label for section in self._first_sections}

    def class_rows(self, expected: Iterable[int] = ()) -> list[Row]:
        """Return a row for each plane and class, also for `expected` ones that a plane lacks."""
        keys = [(section.plane, section.label) for section in self._sections]
        measured = properties_by(keys, self._sums)
        counts = Counter((section.plane, section.label) for section in self._first_sections)
        wanted = set(measured)
        for label in expected:
            wanted.update((plane, label) for plane in range(len(self._plane_columns)))
        absent = Properties(0.0, [math.nan] * 2, [math.nan] * len(self._intensity_columns))
        rows = []
        for plane, label in sorted(wanted):
            row = self._plane_columns[plane] | self._class_columns(label)
            row["count"] = counts[plane, label]
            rows.append(row | self._measured_columns(measured.get((plane, label), absent)))
        return rows

    def object_rows(self) -> list[Row]:
        """Return a row for each object. It starts with the columns of the object's first plane."""
        numbers = [section.number for section in self._sections]
        measured = properties_by(numbers, self._sums)
        plane_counts = Counter(numbers)
        rows = []
        for plane, label, number in self._first_sections:
            row = self._plane_columns[plane] | self._class_columns(label)
            row["object"] = number
            if self.by == "objects-3d":
                row["planes"] = plane_counts[number]
            row |= self._measured_columns(measured[number])
            row["y"], row["x"] = measured[number].centroid
            rows.append(row)
        return rows

    def total_rows(self) -> list[Row]:
        """Return a row for each class, over all planes."""
        measured = properties_by([section.label for section in self._sections], self._sums)
        counts = Counter(section.label for section in self._first_sections)
        rows = []
        for label in sorted(measured):
            row = self._class_columns(label)
            row["count"] = counts[label]
            rows.append(row | self._measured_columns(measured[label]))
        return rows

    def _add_plane(
        self, plane: LabelledPlane, previous: _NumberedPlane | None
    ) -> tuple[Labels, Labels]:
        """Find and measure a plane's objects.

        Return each pixel's section, counted from 1 in this plane, and each section's object.
        """
        self._plane_columns.append(plane.columns)
        sections = np.zeros(plane.labels.shape, np.uint32)
        object_numbers = [0]  # The background's.
        for label, box in _class_boxes(plane.labels):
            mask = plane.labels[box] == label
            objects = split_objects(mask)
            links = {}
            if previous:
                of_this_class = np.where(previous.labels[box] == label, previous.numbers[box], 0)
                links = link_objects(of_this_class, objects)
            owners = objects[mask]
            sections[box][mask] = owners + (len(object_numbers) - 1)
            for owner in range(1, owners.max() + 1):
                object_numbers.append(self._add_section(label, links.get(owner)))
        if len(object_numbers) > 1:
            self._sums.append(sum_pixels(sections, plane.region.read(), plane.region.box))
        return sections, np.array(object_numbers, np.uint32)

    def _add_section(self, label: int, continued: int | None) -> int:
        """Record a section of the newest plane, and return its object's number."""
        number = continued or len(self._first_sections) + 1
        section = _Section(len(self._plane_columns) - 1, label, number)
        self._sections.append(section)
        if continued is None:
            self._first_sections.append(section)
        return number

    def _class_columns(self, label: int) -> Row:
        return {"label": label, "class": self._class_names.get(label, "")}

    def _measured_columns(self, properties: Properties) -> Row:
        columns: Row = {"area": properties.area * self._pixel_area, "unit": self._unit}
        columns.update(zip(self._intensity_columns, properties.mean_intensity, strict=True))
        return columns


def table_of(measured: Sequence[Measurements]) -> list[Row]:
    """Join the rows of several images. By class, each plane gets a row for every class."""
    classes: set[int] = set()
    for measurements in measured:
        classes |= measurements.classes
    if len(classes) > MAX_CLASSES:  # Then they number objects, which no plane is said to lack.
        classes = set()
    rows = []
    for measurements in measured:
        if measurements.by == "classes":
            rows += measurements.class_rows(classes)
        else:
            rows += measurements.object_rows()
    return rows


def _intensity_columns(channels: int) -> list[str]:
    if channels == 1:
        return ["mean_intensity"]
    return [f"mean_intensity_{channel}" for channel in range(channels)]


def _is_next(previous: tuple[int, ...], position: tuple[int, ...]) -> bool:
    """Tell whether a plane directly follows another along the last stack axis."""
    return bool(position) and previous == (*position[:-1], position[-1] - 1)


def _class_boxes(labels: Labels) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """Yield each label of a plane with its bounding box."""
    from scipy.ndimage import find_objects

    if labels.dtype.itemsize <= 2:
        boxes = enumerate(find_objects(labels), start=1)
        return ((label, box) for label, box in boxes if box)
    # find_objects makes an entry for every value up to the highest, which may be in the billions.
    classes = classes_in([labels])
    ranks = np.searchsorted([0, *classes], labels)
    return zip(classes, find_objects(ranks), strict=True)
