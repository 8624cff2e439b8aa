"""An output folder of format version 1: a JSON file of checksums for each result."""

import csv
import hashlib
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Source
from napari_fewshot.core.prediction import Doubt
from napari_fewshot.io.deferred import ImageHeader
from napari_fewshot.io.reading import open_image, stem_of
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.corrections import take_in
from napari_fewshot.store.database import Database
from napari_fewshot.store.layout import CONTACT_SHEET, TABLE, Layout, unique_stems
from napari_fewshot.store.provenance import NO_IMAGE, OwnedFile, Provenance
from napari_fewshot.store.records import Choices, Entry, Location, canonical

_COLUMNS = {"file", "result", "status", "unit", "doubt", "tiling", "error", "note"}
_STATUSES = {"written", "already done", "kept", "failed"}


class _Ledger(BaseModel):
    """What was noted of one result."""

    recipe: str = ""
    """The segmenter's fingerprint, whether polygons were asked for, and the input's version."""
    checksums: dict[str, list[str]] = {}
    areas: dict[int, float] = {}
    doubt: float | None = None
    tile: PlaneShape | None = None
    note: str | None = None


def upgrade(layout: Layout, choices: Choices, sources: Sequence[Source]) -> list[str]:
    """Copy each result whose image can be found. The others wait until it can."""
    ledgers = _read_ledgers(layout)
    if not ledgers:
        return []
    rows = _read_table(layout.root / TABLE)
    listed = {stem_of(Path(row["result"])): row["file"] for row in rows if row.get("result")}
    at_hand = {stem: file for file, stem in unique_stems([s.path for s in sources], {}).items()}
    for source in sources:  # Its neighbours, which decide its name, may have changed since.
        at_hand.setdefault(stem_of(source.path), source.path)
        at_hand.setdefault(source.path.name, source.path)
    choices.classes = choices.classes or tuple(next(iter(ledgers.values())).areas)
    choices.write(layout.choices)

    waiting = []
    with closing(Database(layout.database)) as database:
        provenance = Provenance(database)
        if database.is_new:
            _adopt_reports(layout, provenance, rows, list(ledgers.values()))
        entries = database.entries()
        stems = {entry.mask_stem for entry in entries}
        places = {entry.location.find(layout.folder) for entry in entries if entry.location}
        number = max((entry.id for entry in entries), default=0)
        for stem, ledger in ledgers.items():
            file = _find_image(layout, ledger, at_hand.get(stem), listed.get(stem))
            if file is None:
                waiting.append(listed.get(stem, stem))
                continue
            if stem not in stems and canonical(file) not in places:
                number += 1
                places.add(canonical(file))
                location = Location.of(file, layout.folder)
                entry = Entry(id=number, location=location, name=str(file), mask_stem=stem)
                # If it cannot be read, its result stays, and counts as someone else's file.
                with suppress(FewshotError):
                    _copy(layout, database, provenance, entry, ledger)
            (layout.folder / f"{stem}.json").unlink()
    if not waiting:
        return []
    return [
        f"Cannot find the images of {len(waiting)} earlier results, such as {waiting[0]}. "
        "Run fewshot segment on them once more to link them."
    ]


def _copy(
    layout: Layout, database: Database, provenance: Provenance, entry: Entry, ledger: _Ledger
) -> None:
    file = Path(entry.name)
    image = open_image(file, as_stored=True)
    mask_name = next(iter(ledger.checksums))
    entry.mask_suffix = mask_name.removeprefix(entry.mask_stem)
    entry.header = ImageHeader.of(image, as_stored=True)
    entry.identity = image.identity
    annotation = Annotation(entry.name, image, tile_shape=ledger.tile)
    (mask,) = layout.mask_files(entry, image)
    polygons = layout.polygons(entry)
    if mask.file.path.exists():
        is_own = _is_unchanged(mask.file.path, ledger)
        # Of a corrected stack or scene, nothing tells which planes or blocks were looked at.
        is_accepted = not is_own and len(list(annotation.review_units())) == 1
        take_in(annotation, mask, tuple(ledger.areas), is_correction=is_accepted)
        if is_own:
            doubt = None if ledger.doubt is None else Doubt(ledger.doubt, 1.0)
            for key, block in annotation.blocks.items():
                predicted = block.predicted and replace(block.predicted, doubt=doubt)
                annotation.blocks[key] = replace(block, predicted=predicted, is_kept=False)
            if _is_same_input(file, ledger):
                entry.segmented_by = ledger.recipe.split()[0]
        entry.has_mask = True
        entry.tile_shape = ledger.tile
        provenance.adopt(mask.file, annotation.version())
    if polygons.path.exists() and _is_unchanged(polygons.path, ledger):
        provenance.adopt(polygons, "")
    database.save(entry, annotation.blocks)


def _read_ledgers(layout: Layout) -> dict[str, _Ledger]:
    ledgers = {}
    for file in sorted(layout.folder.glob("*.json")):
        with suppress(OSError, ValidationError):
            ledger = _Ledger.model_validate_json(file.read_bytes())
            if ledger.checksums:
                ledgers[file.stem] = ledger
    return ledgers


def _read_table(file: Path) -> list[dict[str, str]]:
    with suppress(OSError, csv.Error):
        return list(csv.DictReader(file.read_text("utf-8-sig", "replace").splitlines()))
    return []


def _adopt_reports(
    layout: Layout, provenance: Provenance, rows: list[dict[str, str]], ledgers: list[_Ledger]
) -> None:
    """The table had no checksum, so it counts as ours only if nothing was written into it."""
    notes = {"", *(ledger.note for ledger in ledgers)}

    def is_as_written(row: dict[str, str]) -> bool:
        columns = {name for name in row if not str(name).startswith("area_")}
        has_own_error = not row.get("error") or row.get("status") == "failed"
        return (
            columns == _COLUMNS
            and row["note"] in notes
            and row["status"] in _STATUSES
            and has_own_error
        )

    if rows and all(map(is_as_written, rows)):
        provenance.adopt(OwnedFile(layout.root / TABLE, NO_IMAGE, TABLE), "")
    if (layout.root / CONTACT_SHEET).exists():
        provenance.adopt(OwnedFile(layout.root / CONTACT_SHEET, NO_IMAGE, CONTACT_SHEET), "")


def _find_image(
    layout: Layout, ledger: _Ledger, at_hand: Path | None, listed: str | None
) -> Path | None:
    """The table names each input as it was typed, in a working folder that was not noted."""
    candidates = []
    if listed:
        folders = [Path(), *layout.root.resolve().parents]
        candidates = [folder / listed for folder in folders if (folder / listed).exists()]
    if at_hand:
        candidates.append(at_hand)
    for file in candidates[::-1]:
        if _is_same_input(file, ledger):
            return file
    return candidates[0] if candidates else None


def _is_same_input(file: Path, ledger: _Ledger) -> bool:
    statuses = [(member.stat().st_size, member.stat().st_mtime_ns) for member in _members(file)]
    return ledger.recipe.endswith(hashlib.sha256(repr((file.name, statuses)).encode()).hexdigest())


def _is_unchanged(path: Path, ledger: _Ledger) -> bool:
    digest = hashlib.sha256()
    for file in _members(path):
        with file.open("rb") as content:
            digest.update(str(file.relative_to(path)).encode())
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest() in ledger.checksums.get(path.name, [])


def _members(path: Path) -> list[Path]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in files if file.is_file()]
