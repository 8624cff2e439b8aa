"""A project on disk: ordinary mask files and one JSON file. Every later release must open format version 1."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_fewshot.annotation.record import Packed, Prediction, Record, edits_of
from napari_fewshot.annotation.sheet import Place
from napari_fewshot.annotation.stamps import Stamps
from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.images.examples import whole_numbers
from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.image_file import naming
from napari_fewshot.io.reading import read_labels, read_shape
from napari_fewshot.io.writing import write_labels
from napari_fewshot.methods import DEFAULT_METHOD

FOLDER = "fewshot-project"
FORMAT_VERSION = 1


class PlaneEntry(BaseModel):
    doubt: float | None = None
    """None until the plane is predicted."""
    tile: tuple[int, int] | None = None
    edited_at: int = 0
    accepted_at: int = 0


class ImageEntry(BaseModel):
    file_size: int
    shape: tuple[int, ...]
    planes: dict[int, PlaneEntry] = {}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str = DEFAULT_METHOD
    options: dict[str, Any] = {}
    threshold: float = Field(default=0.5, gt=0, lt=1)
    class_names: dict[int, str] = {}
    images: dict[str, ImageEntry] = {}


class ProjectFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.manifest = _read_manifest(folder / "project.json")
        self._stamps = Stamps(folder / "key.txt", is_new=not (folder / "project.json").exists())
        self._on_disk: dict[Place, Record] = {}
        self._versions: dict[Path, int] = {}
        """When each mask was last changed, as far as this window knows."""

    def write_manifest(self) -> None:
        write_atomically(
            self._folder / "project.json", self.manifest.model_dump_json(indent=1).encode()
        )

    def shape_of(self, path: Path) -> tuple[int, ...]:
        """The shape of an image's labels. The image is read only if it is new or has changed."""
        entry, size = (
            self.manifest.images.get(path.name),
            path.stat().st_size if path.exists() else -1,
        )
        if entry is None or entry.file_size != size:
            shape = read_shape(path)
            if entry and entry.planes and entry.shape != shape:
                raise FewshotError(
                    f"{path.name} now has shape {shape}, but its saved masks have {entry.shape}."
                )
            entry = ImageEntry(file_size=size, shape=shape, planes=entry.planes if entry else {})
            self.manifest.images[path.name] = entry
        return entry.shape

    def read(self, place: Place) -> Record:
        """A mask that another program made or changed is the user's work throughout, and counts as accepted."""
        entry = self.manifest.images[place.sheet.name].planes.get(place.plane, PlaneEntry())
        record = Record(edited_at=entry.edited_at, accepted_at=entry.accepted_at)
        mask_file, edits_file = self._files(place)
        if mask_file.exists():
            self._versions[mask_file] = mask_file.stat().st_mtime_ns
            labels = _read_plane(mask_file, place)
            if not self._stamps.is_own(mask_file, labels):
                return Record(
                    None, edits_of(labels, True), accepted_at=entry.accepted_at or time.time_ns()
                )
            record = replace(
                record, prediction=Prediction(Packed.of(labels), entry.doubt, tile=entry.tile)
            )
        else:
            record = replace(record, accepted_at=0)
        if edits_file.exists() and (edits := _read_plane(edits_file, place)).any():
            record = replace(record, edits=Packed.of(edits))
        self._on_disk[place] = record
        return record

    def write(self, place: Place, record: Record) -> None:
        """The edits go first: they alone restore every stroke, so a crash between the files loses nothing."""
        (mask_file, edits_file), shape = self._files(place), place.sheet.plane_shape
        if record.edits is not self._on_disk.get(place, Record()).edits:
            write_labels(
                edits_file, record.edits.unpack() if record.edits else np.zeros(shape, np.uint8)
            )
        self._set_aside_if_changed_elsewhere(mask_file)
        self._stamps.write(mask_file, record.labels(shape))
        self._versions[mask_file], self._on_disk[place] = mask_file.stat().st_mtime_ns, record
        tile = record.prediction.tile if record.prediction else None
        entry = PlaneEntry(
            doubt=record.doubt,
            tile=tile,
            edited_at=record.edited_at,
            accepted_at=record.accepted_at,
        )
        self.manifest.images[place.sheet.name].planes[place.plane] = entry

    def _set_aside_if_changed_elsewhere(self, file: Path) -> None:
        try:
            if file.exists() and (version := file.stat().st_mtime_ns) != self._versions.get(file):
                write_atomically(
                    file.with_name(f"{file.stem} changed elsewhere {version}.png"),
                    file.read_bytes(),
                )
        except OSError as error:
            raise FewshotError(f"Cannot read {file}: {error.strerror}.") from error

    def _files(self, place: Place) -> tuple[Path, Path]:
        name = place.sheet.name + (f"/{place.plane:04}" if len(place.sheet) > 1 else "")
        return self._folder / "masks" / f"{name}.png", self._folder / "edits" / f"{name}.tif"


def _read_plane(file: Path, place: Place) -> NDArray[Any]:
    labels = np.ma.filled(read_labels(file), 0)
    if labels.shape != place.sheet.plane_shape:
        raise FewshotError(
            f"{file} has shape {labels.shape}, but its image has {place.sheet.plane_shape}."
        )
    with naming(file):
        return whole_numbers(np.asarray(labels))


def _read_manifest(file: Path) -> Manifest:
    if not file.exists():
        return Manifest()
    try:
        content = json.loads(file.read_bytes())
        if (version := content["format_version"]) == FORMAT_VERSION:
            return Manifest.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FewshotError(
            f"{file} is damaged ({one_line(error)}). Move it away to reopen the masks and edits without their states."
        ) from error
    raise FewshotError(f"{file} has format version {version}. Upgrade napari-fewshot to open it.")
