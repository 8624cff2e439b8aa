"""Find and open images and masks, with the axes that their files declare."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
from natsort import natsorted, ns

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.region import load
from napari_fewshot.io.colours import colours_to_labels
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.formats import (
    FORMATS,
    SIGNATURES,
    ReadOptions,
    band_files,
    format_module,
    named_suffix,
)


def open_image(path: Path, *, as_labels: bool = False, as_stored: bool = False) -> Image:
    """Open an image of any format. A large one stays on disk, where its format allows.

    A folder is opened if its files make one image, as a DICOM series or a scene's bands do.
    """
    if not path.exists():
        raise FewshotError(f"There is no file {path}.")
    if is_folder(path):
        return open_source(only_image_in(path))
    with reading(path):
        options = ReadOptions(as_labels, as_stored)
        image: Image = format_module(_known_suffix(path)).read(path, options)
    return replace(image, source=source_of(path))


def open_source(source: Source, *, as_stored: bool = False) -> Image:
    """Open an image that was found in a folder, be it one file or a set."""
    if source.set_name is None:
        return open_image(source.path, as_stored=as_stored)
    with reading(source.name):
        image: Image = _set_module(source.path).read_set(source.files)
    return replace(image, source=source)


def peek_image(path: Path, *, as_stored: bool = False) -> Image:
    """Open an image for its shape and axes alone, which some formats tell more quickly."""
    with suppress(Exception):  # Opening it names the fault.
        image: Image | None = format_module(_known_suffix(path)).peek(path)
        if image:
            return image
    return open_image(path, as_stored=as_stored)


def read_labels(path: Path) -> Array:
    """Read a mask's values, masked where the file has no data. A palette gives its indices."""
    return values_of(open_image(path, as_labels=True), path)


def values_of(mask: Image, path: Path) -> Array:
    """Read all of an opened mask, with one value for each colour."""
    with reading(path):
        check_plane_size(*mask.plane_shape)
        array = load(mask.array, (slice(None),))
        if mask.channel_axis is None:
            return array
        return colours_to_labels(np.moveaxis(array, mask.channel_axis, -1))


def source_of(path: Path) -> Source:
    """Find all the files that hold one image."""
    if is_folder(path):
        return only_image_in(path)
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


def is_folder(path: Path) -> bool:
    """Tell a folder of files from an OME-Zarr, which is a folder too."""
    return path.is_dir() and not suffix_of(path)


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


def images_in(folder: Path) -> list[Source]:
    """List a folder's images. A DICOM series is one, and so are the bands of a scene."""
    return images_among(list_images(folder))


def images_among(files: Sequence[Path]) -> list[Source]:
    """List the images that some files make, in their order."""
    slices = [file for file in files if suffix_of(file) == ".dcm"]
    sets = band_files.find_sets(files)
    if len(slices) > 1 and find_spec("pydicom"):
        sets += _set_module(slices[0]).find_sets(slices)
    in_sets = {file for source in sets for file in source.files}
    singles = each_image_once(file for file in files if file not in in_sets)
    order = {file: number for number, file in enumerate(files)}
    return sorted(sets + singles, key=lambda source: order[source.path])


def only_image_in(folder: Path) -> Source:
    """Return the one series or scene that a folder's files make, or raise if they do not."""
    sets = [source for source in images_in(folder) if source.set_name]
    if len(sets) == 1:
        return sets[0]
    if sets:
        raise FewshotError(
            f"{folder} holds {len(sets)} series or scenes. Put the one that you mean in a folder."
        )
    raise FewshotError(
        f"{folder} is a folder, but its files are neither a DICOM series nor the bands of a scene."
    )


def each_image_once(files: Iterable[Path]) -> list[Source]:
    """Keep only the first file of an image that is spread over several."""
    sources = []
    seen: set[Path] = set()
    for file in files:
        if file not in seen:
            sources.append(source_of(file))
            seen.update(sources[-1].files)
    return sources


def _set_module(member: Path) -> ModuleType:
    if suffix_of(member) != ".dcm":
        return band_files
    from napari_fewshot.io.formats import dicom_series

    return dicom_series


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
