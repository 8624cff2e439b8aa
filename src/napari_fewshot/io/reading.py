"""Read images and masks, with the axes that the file itself declares."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from napari_fewshot.core.errors import FewshotError, not_installed
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.labels import without_colour
from napari_fewshot.io.formats import FORMATS, SIGNATURES
from napari_fewshot.io.image_file import ImageFile, naming


def suffix_of(path: Path) -> str | None:
    """The image format's suffix, as listed in `FORMATS`, if this is such a file."""
    if path.is_dir():
        return ".zarr" if (path / ".zattrs").exists() or (path / "zarr.json").exists() else None
    return _named_suffix(path) or next(
        (suffix for suffix, mark in SIGNATURES.items() if _has(path, *mark)), None
    )


def stem_of(path: Path) -> str:
    return path.name[: -len(suffix)] if (suffix := _named_suffix(path)) else path.name


def list_images(folder: Path) -> list[Path]:
    """A folder's images in natural order, without hidden files such as macOS's `._a.png`."""
    if not folder.is_dir():
        raise FewshotError(f"There is no folder {folder}.")
    files = (path for path in folder.iterdir() if not path.name.startswith(".") and suffix_of(path))
    return natsorted(files, alg=ns.PATH | ns.IGNORECASE)


def each_image_once(files: Iterable[Path]) -> Iterator[Path]:
    """Of an image that is spread over several files, the first. Its format's module names them in `other_files`."""
    seen: set[Path] = set()
    for file in files:
        if file not in seen:
            yield file
            seen.update(_ask_format(file, "other_files") or ())


def open_image(path: Path, *, as_labels: bool = False) -> ImageFile:
    if not path.exists():
        raise FewshotError(f"There is no file {path}.")
    with naming(path):
        if (suffix := suffix_of(path)) is None:
            raise FewshotError(f"its type is not one of {', '.join(FORMATS)}.")
        try:
            file: ImageFile = _format(suffix).read(path, as_labels)
        except ModuleNotFoundError as error:
            raise not_installed(str(error.name), "its format") from None
        return file


def read_image(path: Path) -> Planes:
    return open_image(path).planes


def read_shape(path: Path) -> tuple[int, ...]:
    """Of an image's labels. A format's module may know a quicker way, as `peek_shape`."""
    return _ask_format(path, "peek_shape") or read_image(path).shape


def read_labels(path: Path) -> NDArray[Any]:
    """Label values, masked where the file has no data. A palette gives its indices."""
    planes = open_image(path, as_labels=True).planes
    with naming(path):
        array = np.asanyarray(planes.array)
        return (
            array
            if planes.channel_axis is None
            else without_colour(np.moveaxis(array, planes.channel_axis, -1))
        )


def _named_suffix(path: Path) -> str | None:
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), None)


def _has(path: Path, offset: int, mark: bytes) -> bool:
    if (
        path.name == "DICOMDIR" or not path.is_file()
    ):  # The former is an index, with the mark of an image.
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(offset + len(mark))[offset:] == mark
    return False


def _ask_format(path: Path, question: str) -> Any:
    """None if it has no such function, or fails. A bad file is reported when it is read."""
    with suppress(Exception):
        return getattr(_format(suffix_of(path) or ""), question)(path)
    return None


def _format(suffix: str) -> Any:
    return import_module(f"napari_fewshot.io.formats.{FORMATS[suffix]}")
