"""A project of format version 1: stamped masks, a file of edits for each, and `project.json`."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from pydantic import BaseModel, ValidationError

from napari_fewshot.core.arrays import Labels, PlaneShape, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.labels import as_labels
from napari_fewshot.core.prediction import Doubt
from napari_fewshot.core.region import Region
from napari_fewshot.io.deferred import ImageHeader
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.reading import peek_image, read_labels, source_of
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import BlockKey, PackedPrediction
from napari_fewshot.store.database import Database
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.provenance import Provenance, set_aside
from napari_fewshot.store.records import LOST, Choices, Entry, Location, damaged

_BACKUP = "format-1"
_STAMP_START = "napari-fewshot "
_KEY_LENGTH = 32


class _Plane(BaseModel):
    """What was noted of one plane."""

    doubt: float | None = None
    tile: PlaneShape | None = None
    edited_at: int = 0
    accepted_at: int = 0


class _ImageEntry(BaseModel):
    """What was noted of one image."""

    file_size: int
    shape: Shape
    planes: dict[int, _Plane] = {}


class _Manifest(BaseModel):
    """The part of `project.json` that format 2 keeps elsewhere."""

    images: dict[str, _ImageEntry] = {}


def is_format_1(layout: Layout, choices: Choices) -> bool:
    """Tell a project of this format, even if it has lost some of its files."""
    if layout.choices.exists():
        return choices.format_version == 1
    return (layout.folder / "key.txt").exists() or (layout.folder / "edits").is_dir()


def upgrade(layout: Layout, database: Database, sources: Sequence[Source]) -> list[str]:
    """Copy all labels and states into a new database. Returns notices for the user."""
    try:
        text = layout.choices.read_text("utf-8-sig") if layout.choices.exists() else "{}"
        noted = _Manifest.model_validate_json(text).images
    except ValidationError as error:
        raise damaged(layout.choices, error) from error
    files = {source.path.name: source.path for source in sources}
    owners = _owners(noted, files)
    reader = _Reader(layout, database)
    for number, name in enumerate(dict.fromkeys([*noted, *files]), start=1):
        if name in noted or name not in owners.values():  # Else it has an earlier name's masks.
            reader.copy_image(number, name, noted.get(name), files.get(owners.get(name, name)))
    return reader.notices


def put_away(layout: Layout) -> None:
    """Move the files that format 2 does not use into a backup folder."""
    backup = layout.folder / _BACKUP
    backup.mkdir(exist_ok=True)
    if layout.choices.exists():
        shutil.copyfile(layout.choices, backup / layout.choices.name)
    for name in ("key.txt", "edits"):
        if (layout.folder / name).exists() and not (backup / name).exists():
            (layout.folder / name).rename(backup / name)


def _owners(noted: dict[str, _ImageEntry], files: dict[str, Path]) -> dict[str, str]:
    """Find the images that were renamed, by the one thing noted of them: their size.

    Returns each old name's new one, or "" if its image is gone and a renamed one has its name.
    """
    sizes = {name: file.stat().st_size for name, file in files.items()}
    moved = [name for name, entry in noted.items() if sizes.get(name) != entry.file_size]
    strangers = [name for name in files if name not in noted or name in moved]
    owners = {}
    for name in moved:
        same_size = [other for other in strangers if sizes[other] == noted[name].file_size]
        rivals = [other for other in moved if noted[other].file_size == noted[name].file_size]
        if len(same_size) == len(rivals) == 1:
            owners[name] = same_size[0]
    return {name: "" for name in moved if name in owners.values()} | owners


class _Reader:
    """Copies one project's images."""

    def __init__(self, layout: Layout, database: Database) -> None:
        self._layout = layout
        self._database = database
        self._provenance = Provenance(database)
        key_file = layout.folder / "key.txt"
        self._key = key_file.read_bytes() if key_file.exists() else b""
        self.notices: list[str] = []

    def copy_image(
        self, number: int, name: str, noted: _ImageEntry | None, file: Path | None
    ) -> None:
        """Copy what is stored under `name`, which belongs to the image that is now in `file`."""
        try:
            image = peek_image(file, as_stored=True) if file else None
        except FewshotError:
            image = None
        # Such a project began when only the first series of a TIFF was read.
        is_first_series = bool(noted and image and image.shape[1:] == noted.shape)
        is_replaced = bool(noted and image and image.shape != noted.shape and not is_first_series)
        has_other_image = is_replaced or (file is None and (self._layout.root / name).exists())
        if noted and (image is None or is_replaced):
            image = Image.from_array(np.broadcast_to(np.uint8(0), noted.shape))
            file = None
        if image is None:
            return
        location = Location.of(self._layout.root / name, self._layout.folder)
        entry = Entry(id=number, location=location, name=name, mask_stem=name, mask_suffix=".png")
        entry.header = ImageHeader.of(image, as_stored=True)
        if file:
            entry.identity = replace(image, source=source_of(file)).identity
        elif has_other_image:
            entry.identity = LOST
        if file and noted and file.stat().st_size != noted.file_size:
            self.notices.append(f"{name} has changed since its mask was made. Check the mask.")

        annotation = Annotation(name, image)
        masks = self._layout.mask_files(entry, image)
        count = image.plane_count // image.shape[0] if is_first_series else image.plane_count
        for index, (mask, plane) in enumerate(zip(masks[:count], image.planes(), strict=False)):
            stem = f"{name}/{index:04}" if count > 1 else name
            mask_file = self._layout.masks / f"{stem}.png"
            edits_file = self._layout.folder / "edits" / f"{stem}.tif"
            state = noted.planes.get(index) if noted else None
            is_current = self._copy_plane(annotation, plane, mask_file, edits_file, state)
            if mask_file.exists() and mask_file == mask.file.path:
                self._provenance.adopt(mask.file, annotation.version(plane) if is_current else "")
        entry.tile_shape = annotation.tile_shape
        self._database.save(entry, annotation.blocks)

    def _copy_plane(
        self,
        annotation: Annotation,
        plane: Region,
        mask_file: Path,
        edits_file: Path,
        state: _Plane | None,
    ) -> bool:
        """Copy one plane, and tell whether its mask file shows all that was copied."""
        labels = self._read(mask_file, plane)
        edits = self._read(edits_file, plane)
        is_own = labels is not None and self._has_valid_stamp(mask_file, labels)
        is_doubtful = labels is not None and not is_own and self._has_lost_key(mask_file)
        if labels is not None and not (is_own or is_doubtful):  # The user's own mask.
            annotation.paint(plane, np.ones(plane.shape, bool), labels)
            annotation.accept(plane)
            return True

        noted = state or _Plane()
        if labels is not None:
            annotation.write(_packed(plane, labels, noted))
        if edits is not None:
            annotation.paint(plane, edits > 0, np.maximum(edits, 1) - 1)
        has_lost_edits = noted.edited_at > 0 and edits is None
        is_unsure = is_doubtful or has_lost_edits or state is None
        accepted_at = noted.accepted_at if labels is not None else 0
        for key in map(BlockKey.of, plane.blocks()):
            if key in annotation.blocks:
                annotation.blocks[key] = replace(
                    annotation.blocks[key],
                    edited_at=noted.edited_at,
                    accepted_at=accepted_at,
                    is_kept=labels is not None and is_unsure and not accepted_at,
                )
        return labels is not None and np.array_equal(labels, annotation.labels(plane))

    def _read(self, file: Path, plane: Region) -> Labels | None:
        """Read a mask or an edits file. A damaged one is set aside; the other has the strokes."""
        if not file.exists():
            return None
        try:
            with reading(file):
                labels = as_labels(read_labels(file))
                if labels.shape != plane.shape:
                    raise FewshotError(f"its shape is not {plane.shape}.")
        except FewshotError as error:
            self.notices.append(f"{error} It is now {set_aside(file, 'damaged').name}.")
            return None
        return labels

    def _has_valid_stamp(self, file: Path, labels: Labels) -> bool:
        """An editor may have added a line break to the key."""
        stamps = [
            _STAMP_START + hashlib.sha256(key + labels.tobytes()).hexdigest()[:_KEY_LENGTH]
            for key in (self._key, self._key.strip())
        ]
        return _stamp(file) in stamps

    def _has_lost_key(self, file: Path) -> bool:
        """Tell a stamp that cannot be checked from one that fails."""
        has_key = len(self._key.strip()) == _KEY_LENGTH
        return not has_key and _stamp(file).startswith(_STAMP_START)


def _stamp(file: Path) -> str:
    with reading(file), PIL.Image.open(file) as picture:
        return str(picture.info.get("Software", ""))


def _packed(plane: Region, labels: Labels, noted: _Plane) -> PackedPrediction:
    packed = PackedPrediction.of_labels(plane, labels)
    doubt = None if noted.doubt is None else Doubt(noted.doubt, 1.0)
    blocks = {key: replace(block, doubt=doubt) for key, block in packed.blocks.items()}
    return PackedPrediction(plane, blocks, noted.tile)
