"""Area, count and mean intensity, by class or by object."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.progress import report
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.examples import MAX_CLASSES, classes_in
from napari_fewshot.images.objects import continuations, split_objects
from napari_fewshot.images.units import area_of_a_pixel

Row = dict[str, Any]
Grouping = Literal["classes", "objects", "objects-3d"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


class LabelledPlane(NamedTuple):
    region: Index
    labels: NDArray[Any]
    columns: Row
    """What its rows start with."""


@dataclass
class _Tally:
    """Pixels, and for each channel the sum and the number of those that have data."""

    columns: Row
    label: int
    pixels: int
    position: NDArray[np.float64]
    """The sums of its rows and of its columns."""
    sums: NDArray[np.float64]
    sizes: NDArray[np.float64]
    count: int = 1
    """For a class, its objects. For an object, its planes."""

    def __add__(self, other: "_Tally") -> "_Tally":
        added = (
            getattr(self, name) + getattr(other, name)
            for name in ("pixels", "position", "sums", "sizes", "count")
        )
        return _Tally(self.columns, self.label, *added)


class Measurements:
    """Of one image, which it does not keep."""

    def __init__(
        self,
        image: Planes,
        planes: Iterable[LabelledPlane],
        by: Grouping,
        pixel_area: tuple[float, str] | None = None,
        numbered: NDArray[np.uint32] | None = None,
    ) -> None:
        """`pixel_area`, with its unit, overrules the image's. `numbered` gets each object's number."""
        self.by, self.numbered, self._channels = by, numbered, image.channels
        self._pixel_area, self._unit = pixel_area or area_of_a_pixel(image.pixel_size)
        self._planes: list[tuple[Row, dict[int, _Tally]]] = []
        self._objects: list[_Tally] = []
        last_region, numbers = None, None
        for done, plane in enumerate(planes):
            if len(image) > 1:
                report("Measuring the planes", done, len(image))
            follows = by == "objects-3d" and last_region == _one_before(plane.region)
            numbers = self._add(plane, image.read(plane.region), numbers if follows else None)
            last_region = plane.region
            if numbered is not None:
                numbered[plane.region] = numbers

    @property
    def classes(self) -> set[int]:
        return {label for _, tallies in self._planes for label in tallies}

    def class_rows(self, classes: Iterable[int], names: Mapping[int, str]) -> list[Row]:
        """One for each plane and class, also for those of `classes` that a plane lacks."""
        nothing = np.zeros(self._channels)
        tallies = (
            found.get(label) or _Tally(columns, label, 0, np.zeros(2), nothing, nothing, 0)
            for columns, found in self._planes
            for label in sorted({*classes, *found})
        )
        return [self._row(tally, names, count=tally.count) for tally in tallies]

    def object_rows(self, names: Mapping[int, str]) -> list[Row]:
        rows = []
        for number, tally in enumerate(self._objects, start=1):
            (y, x), depth = (tally.position / tally.pixels).tolist(), {"planes": tally.count}
            rows.append(
                self._row(tally, names, object=number, **depth if self.by == "objects-3d" else {})
                | {"y": y, "x": x}
            )
        return rows

    def total_rows(self, names: Mapping[int, str]) -> list[Row]:
        """One for each class, over all planes."""
        totals: dict[int, _Tally] = {}
        for tally in (each for _, tallies in self._planes for each in tallies.values()):
            totals[tally.label] = totals[tally.label] + tally if tally.label in totals else tally
        rows = [self._row(each, names, count=each.count) for _, each in sorted(totals.items())]
        return [
            {name: value for name, value in row.items() if name not in self._planes[0][0]}
            for row in rows
        ]

    def _add(
        self, plane: LabelledPlane, pixels: NDArray[Any], before: NDArray[Any] | None
    ) -> NDArray[Any]:
        """Returns the objects' numbers. `before` has those of the plane that they may go on from."""
        numbers = np.zeros(plane.labels.shape, np.uint32)
        classes: dict[int, _Tally] = {}
        self._planes.append((plane.columns, classes))
        for label, box in _boxes(plane.labels):
            mask = plane.labels[box] == label
            objects, known = split_objects(mask), len(self._objects)
            links = (
                {} if before is None else continuations(self._of_class(before[box], label), objects)
            )
            tallies, own_numbers = (
                _tally(plane.columns, label, objects, box, pixels[box][mask]),
                [0],
            )
            for own, tally in enumerate(tallies, start=1):
                if own in links:
                    self._objects[links[own] - 1] += tally
                else:
                    self._objects.append(tally)
                own_numbers.append(links.get(own, len(self._objects)))
            numbers[box][mask] = np.array(own_numbers)[objects[mask]]
            classes[label] = replace(sum(tallies[1:], tallies[0]), count=len(self._objects) - known)
        return numbers

    def _of_class(self, numbers: NDArray[Any], label: int) -> NDArray[Any]:
        others = [
            number for number in classes_in([numbers]) if self._objects[number - 1].label != label
        ]
        return np.where(np.isin(numbers, others), 0, numbers)

    def _row(self, tally: _Tally, names: Mapping[int, str], **more: Any) -> Row:
        means = np.divide(
            tally.sums, tally.sizes, out=np.full(len(tally.sums), np.nan), where=tally.sizes > 0
        ).tolist()
        row = {**tally.columns, "label": tally.label, "class": names.get(tally.label, ""), **more}
        row |= {"area": tally.pixels * self._pixel_area, "unit": self._unit}
        return row | {
            "mean_intensity" + f"_{n}" * (len(means) > 1): mean for n, mean in enumerate(means)
        }


def table_of(measured: Sequence[Measurements], names: Mapping[int, str]) -> list[Row]:
    classes = {label for each in measured for label in each.classes}
    expected = (
        classes if len(classes) <= MAX_CLASSES else ()
    )  # More are objects' numbers, which no plane lacks.
    tables = (
        each.class_rows(expected, names) if each.by == "classes" else each.object_rows(names)
        for each in measured
    )
    return [row for table in tables for row in table]


def _one_before(region: Index) -> Index | None:
    """Along the last stack axis."""
    axes = [(axis, at) for axis, at in enumerate(region) if isinstance(at, int)]
    return next(((*region[:axis], at - 1, *region[axis + 1 :]) for axis, at in axes[-1:]), None)


def _boxes(labels: NDArray[Any]) -> Iterator[tuple[int, tuple[slice, ...]]]:
    from scipy.ndimage import find_objects

    if labels.dtype.itemsize <= 2:
        return ((label, box) for label, box in enumerate(find_objects(labels), start=1) if box)
    classes = classes_in([labels])
    return zip(classes, find_objects(np.searchsorted([0, *classes], labels)), strict=True)


def _tally(
    columns: Row, label: int, objects: NDArray[Any], box: tuple[slice, ...], pixels: NDArray[Any]
) -> list[_Tally]:
    """`objects` fills the `box`, and `pixels` is their (pixels, channels)."""
    where = np.nonzero(objects)
    owners = objects[where] - 1
    areas, sums, sizes = np.bincount(owners), [], []
    positions = [np.bincount(owners, at + span.start) for at, span in zip(where, box, strict=True)]
    for channel in pixels.T:
        values = np.ma.filled(channel.astype(float), np.nan)
        has_data = np.isfinite(values)
        sums.append(np.bincount(owners, np.where(has_data, values, 0)))
        sizes.append(areas if has_data.all() else np.bincount(owners, has_data))
    per_object = zip(areas.tolist(), *map(np.transpose, (positions, sums, sizes)), strict=True)
    return [_Tally(columns, label, *each) for each in per_object]
