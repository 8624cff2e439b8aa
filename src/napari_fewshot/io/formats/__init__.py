"""One module for each file format. To add one, list its suffixes here.

A module has `read(path, options)`, which returns an `Image`, and `mask_suffix(image, path)`.
It may also have `write(path, labels, image)`, `member_files(path)` and `peek(path)`.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from napari_fewshot.core.errors import not_installed

FORMATS = {
    ".png": "pictures",
    ".jpg": "pictures",
    ".jpeg": "pictures",
    ".bmp": "pictures",
    ".webp": "pictures",
    ".jp2": "jpeg_2000",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".gtif": "tiff",
    ".btf": "tiff",
    ".svs": "tiff",
    ".ndpi": "tiff",
    ".qptiff": "tiff",
    ".dcm": "dicom",
    ".nii": "nifti",
    ".nii.gz": "nifti",
    ".nrrd": "nrrd",
    ".zarr": "ome_zarr",
    ".czi": "czi",
    ".nd2": "nd2",
    ".lif": "lif",
}

SIGNATURES = {".dcm": (128, b"DICM")}
"""For the formats whose files often have no suffix: where their mark is, and what it is."""


class ReadOptions(NamedTuple):
    """How to read a file."""

    as_labels: bool = False
    """Keep the stored numbers: a palette's indices, with no rescaling."""
    as_stored: bool = False
    """Keep the stored layout: a TIFF is not turned, and no axis is guessed to hold channels."""


def named_suffix(path: Path) -> str | None:
    """Return the suffix in `FORMATS` that a file's name ends in."""
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), None)


def format_module(suffix: str) -> ModuleType:
    """Import the module for a suffix in `FORMATS`."""
    try:
        return import_module(f"{__name__}.{FORMATS[suffix]}")
    except ModuleNotFoundError as error:
        raise not_installed(str(error.name), f"The format {suffix}") from None
