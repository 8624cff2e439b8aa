"""Where a store's files lie. Runs and projects differ only in this."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.region import Region
from napari_fewshot.io.reading import stem_of
from napari_fewshot.store.provenance import OwnedFile
from napari_fewshot.store.records import Entry, canonical

PROJECT_FOLDER = "fewshot-project"
HIDDEN_FOLDER = ".fewshot"
TABLE = "fewshot-results.csv"
CONTACT_SHEET = "fewshot-contact-sheet.jpg"

_MAX_FOLDERS_IN_A_NAME = 9


class MaskFile(NamedTuple):
    """An ordinary mask file, of a whole image or of one of its planes."""

    file: OwnedFile
    plane: Region | None = None


@dataclass(frozen=True)
class Layout:
    """The folder that the user names: of a project's images, or of a run's results."""

    root: Path
    is_project: bool

    @classmethod
    def of(cls, folder: Path) -> "Layout":
        """Tell a run's results from a folder of images."""
        if folder.name in (PROJECT_FOLDER, HIDDEN_FOLDER):
            folder = folder.parent
        is_results = (folder / HIDDEN_FOLDER).is_dir() and not (folder / PROJECT_FOLDER).is_dir()
        return cls(folder, is_project=not is_results)

    @property
    def folder(self) -> Path:
        """The store's own folder."""
        return self.root / (PROJECT_FOLDER if self.is_project else HIDDEN_FOLDER)

    @property
    def database(self) -> Path:
        """The file of predictions, edits and states."""
        return self.folder / "labels.sqlite"

    @property
    def choices(self) -> Path:
        """The file of settings and class names."""
        # In an output folder of format 1, each name that ends in .json may be a result's.
        return self.folder / ("project.json" if self.is_project else "settings")

    @property
    def masks(self) -> Path:
        """The folder of ordinary masks."""
        return self.folder / "masks" if self.is_project else self.root

    def whole_mask(self, entry: Entry) -> Path:
        """Return the path of an image's mask, where one file holds all of it."""
        return self.masks / (entry.mask_stem + entry.mask_suffix)

    def mask_files(self, entry: Entry, image: Image) -> list[MaskFile]:
        """List an image's masks. A project has a PNG for each plane, so that saving is quick."""
        if not self.is_project or math.prod(image.plane_shape) > MAX_PLANE_PIXELS:
            return [MaskFile(OwnedFile(self.whole_mask(entry), entry.id, "mask"))]
        files = []
        for number, plane in enumerate(image.planes()):
            path = self.masks / f"{entry.mask_stem}.png"
            if image.plane_count > 1:
                path = plane_file(self.masks / entry.mask_stem, number)
            file = OwnedFile(path, entry.id, f"mask {number}")
            files.append(MaskFile(file, plane))
        return files

    def polygons(self, entry: Entry) -> OwnedFile:
        """Return an image's GeoJSON file."""
        return OwnedFile(self.masks / f"{entry.mask_stem}.geojson", entry.id, "polygons")

    def thumbnail(self, entry: Entry) -> Path:
        """Return an image's picture for the contact sheet."""
        return self.folder / f"{entry.mask_stem}.jpg"

    def mask_stems(self, files: Sequence[Path], taken: Mapping[Path, str]) -> dict[Path, str]:
        """Name the masks of new images. `taken` has the names of the images that are there."""
        if self.is_project:
            return {file: file.name for file in files}
        return unique_stems(files, taken)


def plane_file(folder: Path, number: int) -> Path:
    """Return the mask of one plane, in a project's folder for a stack."""
    return folder / f"{number:04}.png"


def unique_stems(files: Sequence[Path], taken: Mapping[Path, str]) -> dict[Path, str]:
    """Give each file its stem or, if others share it, its whole name, and then its folders too."""
    stems = {file: stem_of(file) for file in files}
    others = {stem.casefold() for stem in taken.values()}
    for depth in range(1, _MAX_FOLDERS_IN_A_NAME + 2):
        uses = Counter(stem.casefold() for stem in stems.values()) + Counter(others)
        clashing = [file for file, stem in stems.items() if uses[stem.casefold()] > 1]
        if not clashing:
            return stems
        stems |= {file: _last_parts(file, depth) for file in clashing}
        others |= {_last_parts(file, depth).casefold() for file in taken}
    raise FewshotError(f"Two inputs would both have the result {stems[clashing[0]]}. Rename one.")


def _last_parts(file: Path, count: int) -> str:
    return "_".join(canonical(file).parts[1:][-count:])
