"""Write labels as PNG or TIFF, stamped so that a later run can tell its own results from corrected ones."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.atomic import replacing
from napari_fewshot.files.reading import read_labels
from napari_fewshot.images.labels import palette

_STRIP = 512
_PREFIX = "napari-fewshot"


def write_labels(path: Path, labels: Any) -> None:
    with replacing(path) as draft:
        save_labels(draft, labels)


def save_labels(path: Path, labels: Any) -> None:
    """TIFF, or PNG with a palette so that a photo viewer shows the classes."""
    if path.suffix != ".png":
        return save_tiff(path, labels)
    if labels.dtype.itemsize > 2:
        raise FewshotError("A PNG cannot hold labels past 65,535.")
    image, text = Image.fromarray(labels[:]), PngImagePlugin.PngInfo()
    if labels.dtype == np.uint8:
        image.putpalette(palette().tobytes())
    text.add_text("Software", _stamp(labels))
    return image.save(path, "PNG", pnginfo=text)


def save_tiff(path: Path, labels: Any, **geometry: Any) -> None:
    """`geometry` is for tifffile. The labels are read a strip at a time."""
    *_, height, width = labels.shape
    options: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib", "software": _stamp(labels)}
    if labels.dtype.itemsize > 2:
        geometry.pop("imagej", None)  # It has no such type.
    if height * width > 8192**2:
        strips = (np.asarray(labels[index]) for index in row_strips(labels.shape))
        parts = (strip[:, left : left + _STRIP] for strip in strips for left in range(0, width, _STRIP))
        options["tile"] = (_STRIP, _STRIP)
    else:
        parts = (np.asarray(labels[index]) for index in np.ndindex(*labels.shape[:-2]))
    options |= {"ome": False, **geometry}
    tifffile.imwrite(path, parts, shape=labels.shape, dtype=labels.dtype, **options)


def row_strips(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array in order."""
    for plane in np.ndindex(*shape[:-2]):
        for top in range(0, shape[-2], _STRIP):
            yield (*plane, slice(top, top + _STRIP))


def is_untouched_result(path: Path) -> bool:
    """Whether this module wrote the file, and its pixels have not changed since."""
    try:
        if path.suffix == ".tif":
            with tifffile.TiffFile(path) as file:
                stamp = file.pages.first.software
        else:
            with Image.open(path) as image:
                stamp = image.info.get("Software", "")
        return stamp.startswith(_PREFIX) and stamp == _stamp(read_labels(path))
    except (OSError, ValueError, IndexError):
        return False


def _stamp(labels: Any) -> str:
    digest = hashlib.sha256()
    for index in row_strips(labels.shape):
        digest.update(np.ascontiguousarray(labels[index]).data)
    return f"{_PREFIX} {digest.hexdigest()[:32]}"
