"""A labelled folder: `images/`, `masks/`, and optionally `classes.json` and `episodes.json`."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt, TypeAdapter, ValidationError

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.examples import MAX_CLASSES
from napari_fewshot.io.reading import list_images, read_image, read_labels

Content = TypeVar("Content")


class FixedClass(BaseModel, coerce_numbers_to_str=True):
    """One entry of `episodes.json`."""

    name: str = ""
    label: PositiveInt
    references: tuple[str, ...] = Field(min_length=1)
    queries: tuple[str, ...] = Field(min_length=1)
    absent: tuple[str, ...] = ()


class Dataset:
    """An image and its mask share a key: the file name without its suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._images, self._masks = _by_key(folder / "images"), _by_key(folder / "masks")
        self.keys = [key for key in self._images if key in self._masks]
        if not self.keys:
            raise FewshotError(
                f"No image in {folder / 'images'} has a mask of the same name in {folder / 'masks'}."
            )
        self._names = _read_json(folder / "classes.json", TypeAdapter(dict[int, str])) or {}
        self.fixed_classes = (
            _read_json(folder / "episodes.json", TypeAdapter(list[FixedClass])) or []
        )
        named = {
            key
            for entry in self.fixed_classes
            for key in entry.references + entry.queries + entry.absent
        }
        if lacking := named.difference(self.keys):
            raise FewshotError(
                f"{folder / 'episodes.json'} names {min(lacking)}, which lacks an image or a mask."
            )

    def class_name(self, label: int) -> str:
        return self._names.get(label, str(label))

    def read(self, key: str, label: int) -> tuple[Planes, NDArray[np.bool_]]:
        """An image, and the mask of one class."""
        image, labels = read_image(self._images[key]), read_labels(self._masks[key])
        if labels.shape != image.shape or labels.ndim != 2:
            raise FewshotError(
                f"{self._masks[key]} has shape {labels.shape} and its image {image.shape}. Both must be one plane, "
                "of the same size."
            )
        return image, np.ma.filled(labels == label, False)

    def keys_by_class(self) -> dict[int, list[str]]:
        """For each label, the images that show both it and something else."""
        showing: dict[int, list[str]] = {}
        for done, key in enumerate(self.keys):
            report("Reading masks", done, len(self.keys))
            values = np.unique(read_labels(self._masks[key]))
            if len(values) > MAX_CLASSES + 1:
                raise FewshotError(
                    f"{self._masks[key]} holds {len(values)} values. A mask needs one value a class."
                )
            for value in values[values > 0] if len(values) > 1 else []:
                showing.setdefault(int(value), []).append(key)
        return dict(sorted(showing.items()))

    def version(self) -> list[Any]:
        """Changes whenever an image or a mask does."""
        files = [*self._images.values(), *self._masks.values()]
        return [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files
        ]


def _by_key(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in list_images(folder):
        if files.setdefault(file.stem, file) != file:
            raise FewshotError(
                f"{file} and {files[file.stem].name} share a name, so they cannot be paired."
            )
    return files


def _read_json(path: Path, adapter: TypeAdapter[Content]) -> Content | None:
    if not path.exists():
        return None
    try:
        return adapter.validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        where = f" at {'/'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise FewshotError(f"Cannot read {path}{where}: {first['msg']}.") from error
