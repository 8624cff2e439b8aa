"""Leica LIF. Its images that are like the first make a stack."""

import threading
import weakref
from functools import cache
from pathlib import Path

import liffile
import numpy as np

from napari_fewshot.core.arrays import Array, Index
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.formats import ReadOptions, microscopes

_lock = threading.Lock()

mask_suffix = microscopes.mask_suffix


def read(path: Path, _options: ReadOptions) -> Image:
    """Open a file's images, which stay on disk."""
    file = liffile.LifFile(path)
    images = [_open(path, each) for each in file.images if not each.is_flim and each.ndim >= 2]
    if not images:
        raise FewshotError("it holds no image.")
    image = microscopes.join_alike(path, images)
    weakref.finalize(image.array, file.close)
    return image


def _open(path: Path, stored: liffile.LifImageABC) -> Image:
    @cache
    def pixels() -> Array:
        # Colours are put in order in place, which a mapped file does not allow.
        return stored.asarray(out=None if "S" in stored.dims else "memmap")

    def read_part(index: Index) -> Array:
        with _lock:
            return np.array(pixels()[index])

    spacings = {
        letter: abs(float(places[1] - places[0]))
        for letter, places in stored.coords.items()
        if letter in "TZYX" and len(places) > 1
    }
    array = FileArray(path, stored.shape, stored.dtype, read_part)
    return microscopes.lettered_image(path, array, stored.dims, spacings)
