"""What a run leaves besides its masks: a table and a contact sheet of the whole folder."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from napari_fewshot.batch.contact_sheet import Thumbnail, draft_contact_sheet
from napari_fewshot.batch.outcome import Outcome
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.io.deferred import ImageHeader
from napari_fewshot.io.tables import to_csv
from napari_fewshot.io.units import pixel_area
from napari_fewshot.store.label_map import LabelMap
from napari_fewshot.store.layout import CONTACT_SHEET, TABLE
from napari_fewshot.store.provenance import NO_IMAGE, OwnedFile
from napari_fewshot.store.records import Entry, Summary
from napari_fewshot.store.store import Store

_Row = dict[str, object]


def summary_of(labels: LabelMap) -> Summary:
    """Count an image's pixels of each label, and find the doubt of its worst plane."""
    counts: Counter[int] = Counter()
    for key, block in labels.blocks.items():
        values = block.labels(key.box.shape)
        found, sizes = np.unique(values[values > 0], return_counts=True)
        counts.update(dict(zip(found.tolist(), sizes.tolist(), strict=True)))
    doubts = [labels.doubt(plane) for plane in labels.image.planes() if not labels.is_locked(plane)]
    worst = max((doubt for doubt in doubts if doubt is not None), default=None)
    return Summary(pixel_counts=counts, doubt=worst, is_corrected=labels.is_corrected)


def write_report(store: Store, outcomes: Mapping[str, Outcome]) -> list[str]:
    """Write the table and the contact sheet, and return anything that the user should know.

    `outcomes` are this run's, by their entries' names. Earlier runs' images are listed too.
    """
    entries = {entry.id: entry for entry in store.entries if entry.location}
    for entry in entries.values():
        if entry.has_mask and entry.name not in outcomes:
            _refresh_summary(store, entry)
    listed = [entry for entry in entries.values() if entry.summary or entry.name in outcomes]
    found = {label for entry in listed if entry.summary for label in entry.summary.pixel_counts}
    # More values than there can be classes are no mask's.
    classes = sorted({*store.choices.classes, *(found if len(found) <= MAX_CLASSES else ())})
    rows = [_row(entry, outcomes.get(entry.name), classes) for entry in listed]
    for name in outcomes.keys() - {entry.name for entry in listed}:
        rows.append(_row(Entry(id=0, location=None, name=name), outcomes[name], classes))
    table = to_csv(natsorted(rows, key=lambda row: str(row["file"]), alg=ns.PATH | ns.IGNORECASE))
    thumbnails = [
        Thumbnail(store.layout.thumbnail(entry), Path(entry.name).name, entry.summary.doubt)
        for entry in listed
        if entry.summary
    ]
    notices = [
        _write(store, TABLE, lambda draft: draft.write_bytes(table)),
        _write(store, CONTACT_SHEET, lambda draft: draft_contact_sheet(draft, thumbnails)),
    ]
    return [notice for notice in notices if notice]


def _refresh_summary(store: Store, entry: Entry) -> None:
    """Follow what was corrected since an earlier run. Its labels stay, whatever its mask is."""
    if not store.layout.whole_mask(entry).exists():
        entry.summary = None
        return
    with suppress(FewshotError):
        annotation, _ = store.open(entry)
        if entry.summary is None:
            entry.summary = summary_of(annotation)
            store.database.save(entry)


def _row(entry: Entry, outcome: Outcome | None, classes: Sequence[int]) -> _Row:
    summary = None if outcome and outcome.error else entry.summary
    if outcome is None:
        status = "kept" if summary and summary.is_corrected else "already done"
        result = entry.mask_stem + entry.mask_suffix
        note = entry.header.note if entry.header else None
        row: _Row = {"file": entry.name, "result": result, "status": status}
    else:
        note = outcome.note
        row = {"file": entry.name, "result": outcome.result and outcome.result.name}
        row["status"] = outcome.status
    area, unit = _pixel_area(entry.header)
    for label in classes:
        row[f"area_{label}"] = summary.pixel_counts.get(label, 0) * area if summary else None
    tiling = "{} x {}".format(*entry.tile_shape) if entry.tile_shape else "whole"
    is_predicted = summary is not None and summary.doubt is not None
    return row | {
        "unit": unit if summary else "",
        "doubt": summary.doubt if summary else None,
        "tiling": tiling if is_predicted else "",
        "error": outcome and outcome.error,
        "note": note,
    }


def _pixel_area(header: ImageHeader | None) -> tuple[float, str]:
    spacings = dict(header.axes) if header else {}
    height = spacings.get("y")
    width = spacings.get("x")
    return pixel_area((height, width) if height and width else None)


def _write(store: Store, name: str, draft: Callable[[Path], object]) -> str | None:
    """Write a report, under the next free name if someone has changed the one that is there."""
    first = store.layout.root / name
    for number in count(1):
        path = first if number == 1 else first.with_stem(f"{first.stem} {number}")
        file = OwnedFile(path, NO_IMAGE, path.name)
        if not store.provenance.is_foreign(file):
            break
    store.provenance.write(file, "", draft)
    return None if path == first else f"Kept {first}, as it was edited. The new one is {path.name}."
