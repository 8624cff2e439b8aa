"""Read a labelled folder: `images/`, `masks/`, and perhaps `classes.json` and `episodes.json`."""

from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, TypeAdapter, ValidationError

from napari_fewshot.core.arrays import Mask
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import report
from napari_fewshot.io.reading import list_images, open_image, read_labels

Content = TypeVar("Content")


class FixedClass(BaseModel, coerce_numbers_to_str=True):
    """One entry of `episodes.json`: a class, and the keys of the images that test it."""

    name: str = ""
    label: PositiveInt
    references: tuple[str, ...] = Field(min_length=1)
    queries: tuple[str, ...] = Field(min_length=1)
    absent: tuple[str, ...] = ()
    """Images that lack the class, in which nothing should be found."""


class Dataset:
    """Images with their masks. Each pair has a key: its file name without the suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._images = _files_by_key(folder / "images")
        self._masks = _files_by_key(folder / "masks")
        self.keys = [key for key in self._images if key in self._masks]
        if not self.keys:
            raise FewshotError(
                f"No image in {folder / 'images'} has a mask of the same name "
                f"in {folder / 'masks'}."
            )
        self._names = _read_json(folder / "classes.json", dict[int, str]) or {}
        self.fixed_classes = _read_json(folder / "episodes.json", list[FixedClass]) or []
        self._check_fixed_classes()

    def class_name(self, label: int) -> str:
        """Return a class's name, or else its label as text."""
        return self._names.get(label, str(label))

    def read(self, key: str, label: int) -> tuple[Image, Mask]:
        """Return an image, and the mask of one class in it."""
        image = open_image(self._images[key])
        labels = read_labels(self._masks[key])
        if labels.shape != image.shape or labels.ndim != 2:
            raise FewshotError(
                f"{self._masks[key]} has shape {labels.shape} and its image {image.shape}. "
                "Both must be one plane, of the same size."
            )
        return image, np.ma.filled(labels == label, False)

    def keys_by_class(self) -> dict[int, list[str]]:
        """List, for each label, the images that can be its references or queries."""
        keys: dict[int, list[str]] = {}
        for done, key in enumerate(self.keys):
            report("Reading masks", done, len(self.keys))
            for label in self._labels_of(key):
                keys.setdefault(label, []).append(key)
        return dict(sorted(keys.items()))

    def version(self) -> list[tuple[str, int, int]]:
        """Return a value that changes whenever an image or a mask does."""
        version = []
        for file in [*self._images.values(), *self._masks.values()]:
            status = file.stat()
            version.append((str(file.resolve()), status.st_size, status.st_mtime_ns))
        return version

    def _labels_of(self, key: str) -> list[int]:
        """List the classes in an image. One that fills the image has nothing to be told from."""
        values = np.unique(read_labels(self._masks[key]))
        if len(values) > MAX_CLASSES + 1:
            raise FewshotError(
                f"{self._masks[key]} holds {len(values)} values. A mask needs one value a class."
            )
        if len(values) == 1:
            return []
        return [int(value) for value in np.ma.compressed(values) if value > 0]

    def _check_fixed_classes(self) -> None:
        named: set[str] = set()
        for entry in self.fixed_classes:
            named.update(entry.references, entry.queries, entry.absent)
        if missing := named.difference(self.keys):
            raise FewshotError(
                f"{self.folder / 'episodes.json'} names {min(missing)}, "
                "which lacks an image or a mask."
            )


def _files_by_key(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in list_images(folder):
        if file.stem in files:
            raise FewshotError(
                f"{file} and {files[file.stem].name} share a name, so they cannot be paired."
            )
        files[file.stem] = file
    return files


def _read_json(path: Path, expected: type[Content]) -> Content | None:
    if not path.exists():
        return None
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return TypeAdapter(expected).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = f" at {'/'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise FewshotError(f"Cannot read {path}{where}: {first['msg']}.") from error
