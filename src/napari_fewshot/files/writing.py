"""Write labels, stamped so that a later run can tell its own results from corrected ones."""

import hashlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.atomic import write_atomically
from napari_fewshot.files.reading import TIFF_SUFFIXES, read_labels
from napari_fewshot.images.labels import Labels, palette


def write_labels(path: Path, labels: Labels) -> None:
    """TIFF, or PNG with a palette so that a photo viewer shows the classes."""
    content = BytesIO()
    if path.suffix in TIFF_SUFFIXES:
        tifffile.imwrite(content, labels, photometric="minisblack", compression="zlib", software=_stamp(labels))
    else:
        image = Image.fromarray(labels)
        if labels.dtype == np.uint8:
            image.putpalette(palette().tobytes())
        text = PngImagePlugin.PngInfo()
        text.add_text("Software", _stamp(labels))
        image.save(content, "PNG", pnginfo=text)
    write_atomically(path, content.getvalue())


def is_untouched_result(path: Path) -> bool:
    """Whether `write_labels` made this file and its pixels have not changed since."""
    try:
        expected = _stamp(read_labels(path))
    except FewshotError:
        return False
    if path.suffix in TIFF_SUFFIXES:
        with tifffile.TiffFile(path) as file:
            return file.pages.first.software == expected
    with Image.open(path) as image:
        return image.info.get("Software") == expected


def _stamp(labels: NDArray[Any]) -> str:
    return f"napari-fewshot {hashlib.sha256(np.ascontiguousarray(labels).data).hexdigest()[:32]}"
