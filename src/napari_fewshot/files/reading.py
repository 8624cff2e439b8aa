"""Read images and masks, with the axes that the file itself declares."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.formats import FORMATS
from napari_fewshot.files.image_file import ImageFile, naming
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.labels import without_colour

_EXTRAS = {"rasterio": "geo", "pydicom": "medical", "nibabel": "medical"}


def suffix_of(path: Path) -> str | None:
    """The image format's suffix, as listed in `FORMATS`, if this is such a file."""
    if path.is_dir():
        return ".zarr" if (path / ".zattrs").exists() or (path / "zarr.json").exists() else None
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), None)


def stem_of(path: Path) -> str:
    return path.name[: -len(".nii.gz")] if path.name.lower().endswith(".nii.gz") else path.stem


def list_images(folder: Path) -> list[Path]:
    """A folder's images in natural order, without hidden files such as macOS's `._a.png`."""
    if not folder.is_dir():
        raise FewshotError(f"There is no folder {folder}.")
    files = (path for path in folder.iterdir() if not path.name.startswith(".") and suffix_of(path))
    return natsorted(files, alg=ns.PATH | ns.IGNORECASE)


def open_image(path: Path, *, as_labels: bool = False) -> ImageFile:
    if not path.exists():
        raise FewshotError(f"There is no file {path}.")
    with naming(path):
        if (suffix := suffix_of(path)) is None:
            raise FewshotError(f"its type is not one of {', '.join(FORMATS)}.")
        try:
            file: ImageFile = import_module(f"napari_fewshot.files.formats.{FORMATS[suffix]}").read(path, as_labels)
        except ModuleNotFoundError as error:
            if error.name not in _EXTRAS:
                raise
            raise FewshotError(f"it needs {error.name}, which the extra '{_EXTRAS[error.name]}' installs.") from None
        return file


def read_image(path: Path) -> Planes:
    return open_image(path).planes


def read_labels(path: Path) -> NDArray[Any]:
    """Label values, masked where the file has no data. A palette gives its indices."""
    planes = open_image(path, as_labels=True).planes
    with naming(path):
        array = np.asanyarray(planes.array)
        return array if planes.channel_axis is None else without_colour(np.moveaxis(array, planes.channel_axis, -1))
