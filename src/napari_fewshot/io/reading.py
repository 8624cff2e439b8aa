"""Find and open images and masks, with the axes that their files declare."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError, not_installed
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.region import load
from napari_fewshot.io.colours import colours_to_labels
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.formats import FORMATS, SIGNATURES, format_module, named_suffix


def open_image(path: Path, *, as_labels: bool = False) -> Image:
    """Open an image of any format. A large one stays on disk, where its format allows."""
    if not path.exists():
        raise FewshotError(f"There is no file {path}.")
    with reading(path):
        try:
            image: Image = format_module(_known_suffix(path)).read(path, as_labels)
        except ModuleNotFoundError as error:  # A TIFF has turned out to be a GeoTIFF.
            raise not_installed(str(error.name), "its format") from None
    return replace(image, source=source_of(path))


def peek_image(path: Path) -> Image:
    """Open an image for its shape and axes alone, which some formats tell more quickly."""
    with suppress(Exception):  # Opening it names the fault.
        image: Image | None = format_module(_known_suffix(path)).peek(path)
        if image:
            return image
    return open_image(path)


def read_labels(path: Path) -> Array:
    """Read a mask's values, masked where the file has no data. A palette gives its indices."""
    mask = open_image(path, as_labels=True)
    with reading(path):
        check_plane_size(*mask.plane_shape)
        array = load(mask.array, (slice(None),))
        if mask.channel_axis is None:
            return array
        return colours_to_labels(np.moveaxis(array, mask.channel_axis, -1))


def source_of(path: Path) -> Source:
    """Find all the files that hold one image."""
    with suppress(Exception):  # Most formats have one file, and a bad one is named when it is read.
        return Source(path, tuple(format_module(_known_suffix(path)).member_files(path)))
    return Source(path, (path,))


def mask_suffix(image: Image, path: Path) -> str:
    """Return the suffix of the format that suits the mask of the image in `path`."""
    return str(format_module(_known_suffix(path)).mask_suffix(image, path))


def suffix_of(path: Path) -> str | None:
    """Return the suffix in `FORMATS` of an image's format, or None if this is no image."""
    if path.is_dir():
        is_zarr = (path / ".zattrs").exists() or (path / "zarr.json").exists()
        return ".zarr" if is_zarr else None
    marked = (suffix for suffix, mark in SIGNATURES.items() if _has_mark(path, *mark))
    return named_suffix(path) or next(marked, None)


def stem_of(path: Path) -> str:
    """Return a file's name without its format's suffix."""
    suffix = named_suffix(path)
    return path.name[: -len(suffix)] if suffix else path.name


def list_images(folder: Path) -> list[Path]:
    """List a folder's images in natural order, without hidden files such as macOS's `._a.png`."""
    if not folder.is_dir():
        raise FewshotError(f"There is no folder {folder}.")
    files = (path for path in folder.iterdir() if not path.name.startswith(".") and suffix_of(path))
    return natsorted(files, alg=ns.PATH | ns.IGNORECASE)


def each_image_once(files: Iterable[Path]) -> list[Source]:
    """Keep only the first file of an image that is spread over several."""
    sources = []
    seen: set[Path] = set()
    for file in files:
        if file not in seen:
            sources.append(source_of(file))
            seen.update(sources[-1].files)
    return sources


def _known_suffix(path: Path) -> str:
    suffix = suffix_of(path)
    if suffix is None:
        raise FewshotError(f"its type is not one of {', '.join(FORMATS)}.")
    return suffix


def _has_mark(path: Path, offset: int, mark: bytes) -> bool:
    # A DICOMDIR is an index, though it has the mark of an image.
    if path.name == "DICOMDIR" or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(offset + len(mark))[offset:] == mark
    return False
