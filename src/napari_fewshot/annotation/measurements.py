"""Area, count and mean intensity, by class or by object, in a layer's units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.annotation.record import Record
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.images.examples import classes_in
from napari_fewshot.images.objects import split_objects
from napari_fewshot.images.units import in_handy_unit
from napari_fewshot.progress import report

Row = dict[str, Any]


@dataclass(frozen=True)
class Measured:
    sheet: Sheet
    classes: list[Row]
    """A row for each plane and class."""
    objects: list[Row]
    numbered: NDArray[np.uint32] | None
    """Each object's number, counted through the whole stack."""


@dataclass(frozen=True)
class Subject:
    sheet: Sheet
    records: Sequence[Record]
    pixel_area: float | None = None
    """None for what the image's file says."""
    unit: str = ""
    wants_numbers: bool = False


def measure(subjects: Sequence[Subject], names: Mapping[int, str]) -> Iterator[Measured]:
    """Planes that have no labels yet are left out. A class that a plane lacks has an area of 0 there."""
    labelled = [(each, record) for each in subjects for record in each.records if record.state != "new"]
    values = sorted(
        {value for each, record in labelled for value in classes_in([record.labels(each.sheet.plane_shape)])}
    )
    done = 0
    for subject in subjects:
        sheet = subject.sheet
        if subject.pixel_area is None and any(record.state != "new" for record in subject.records):
            (height, width), unit = in_handy_unit(sheet.read().pixel_size)
            subject = replace(subject, pixel_area=height * width, unit=unit + "\N{SUPERSCRIPT TWO}")
        result = Measured(sheet, [], [], np.zeros(sheet.shape, np.uint32) if subject.wants_numbers else None)
        for place, record in zip(sheet.places(), subject.records, strict=True):
            if record.state != "new":
                report("Measuring", done, len(labelled))
                _measure_plane(result, subject, place, record, {value: names.get(value, "") for value in values})
                done += 1
        yield result


def totals(rows: Sequence[Row]) -> list[Row]:
    """One row for each class, over all the planes of a sheet."""
    result = []
    for value in sorted({row["label"] for row in rows}):
        own = [row for row in rows if row["label"] == value]
        total = {name: own[0][name] for name in ("label", "class", "unit")}
        total |= {name: sum(row[name] for row in own) for name in ("count", "area")}
        for name in (name for name in own[0] if name.startswith("mean_intensity")):
            weighted = np.nansum([row[name] * row["area"] for row in own])
            total[name] = weighted / total["area"] if total["area"] else np.nan
        result.append(total)
    return result


def _measure_plane(result: Measured, subject: Subject, place: Place, record: Record, names: Mapping[int, str]) -> None:
    labels, image = record.labels(place.sheet.plane_shape), place.sheet.read().read(place.region)
    for value, name in names.items():
        mask = labels == value
        objects, pixels = split_objects(mask), np.ma.filled(image[mask].astype(float), np.nan)
        shared = {"image": place.sheet.name, "plane": place.plane, "state": record.state, "label": value, "class": name}
        (whole,) = _sizes(np.zeros(len(pixels), int), 1, pixels, subject)
        result.classes.append(shared | {"count": int(objects.max())} | whole)
        if result.numbered is not None:
            result.numbered[place.region][mask] = objects[mask] + len(result.objects)
        for sizes in _sizes(objects[mask] - 1, int(objects.max()), pixels, subject):
            result.objects.append(shared | {"object": len(result.objects) + 1} | sizes)


def _sizes(groups: NDArray[Any], count: int, pixels: NDArray[Any], subject: Subject) -> list[Row]:
    columns = {
        "area": np.bincount(groups, minlength=count) * (subject.pixel_area or 1),
        "unit": np.full(count, subject.unit),
    }
    for number, channel in enumerate(pixels.T):
        has_data = np.isfinite(channel)
        sums, sizes = (np.bincount(groups[has_data], weights, count) for weights in (channel[has_data], None))
        name = "mean_intensity" + (f"_{number}" if pixels.shape[1] > 1 else "")
        columns[name] = np.divide(sums, sizes, out=np.full(count, np.nan), where=sizes > 0)
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]
