"""Write labels as PNG or TIFF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.labels import palette
from napari_fewshot.io.atomic import replacing

_STRIP = 512
_SOFTWARE = "napari-fewshot"


def write_labels(path: Path, labels: Any, software: str = _SOFTWARE) -> None:
    with replacing(path) as draft:
        save_labels(draft, labels, software)


def save_labels(path: Path, labels: Any, software: str = _SOFTWARE) -> None:
    """TIFF, or PNG with a palette so that a photo viewer shows the classes."""
    if path.suffix != ".png":
        return save_tiff(path, labels, software=software)
    if labels.dtype.itemsize > 2:
        raise FewshotError("A PNG cannot hold labels past 65,535.")
    image, text = Image.fromarray(labels[:]), PngImagePlugin.PngInfo()
    if labels.dtype == np.uint8:
        image.putpalette(palette().tobytes())
    text.add_text("Software", software)
    return image.save(path, "PNG", pnginfo=text)


def save_tiff(
    path: Path,
    labels: Any,
    *,
    ome: bool = False,
    imagej: bool = False,
    as_series: bool = False,
    **tags: Any,
) -> None:
    """With `as_series`, the first axis counts images of their own. The labels are read a strip at a time."""
    tags = {"photometric": "minisblack", "compression": "zlib", "software": _SOFTWARE, **tags}
    *_, height, width = labels.shape
    with tifffile.TiffWriter(path, ome=ome, imagej=imagej and labels.dtype.itemsize <= 2) as file:
        for series in np.ndindex(*labels.shape[:as_series]):
            shape = labels.shape[len(series) :]
            if height * width > 8192**2:
                strips = (np.asarray(labels[*series, *index]) for index in row_strips(shape))
                parts = (
                    strip[:, left : left + _STRIP]
                    for strip in strips
                    for left in range(0, width, _STRIP)
                )
                tags["tile"] = (_STRIP, _STRIP)
            else:
                parts = (np.asarray(labels[*series, *index]) for index in np.ndindex(*shape[:-2]))
            file.write(parts, shape=shape, dtype=labels.dtype, **tags)


def row_strips(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array in order."""
    for plane in np.ndindex(*shape[:-2]):
        for top in range(0, shape[-2], _STRIP):
            yield (*plane, slice(top, min(top + _STRIP, shape[-2])))
