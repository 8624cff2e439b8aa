"""Images that hold neither pixels nor an open file, so thousands can wait or travel to a worker."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from pydantic import BaseModel

from napari_fewshot.core.arrays import Array, Index, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, Image, Source
from napari_fewshot.core.region import load
from napari_fewshot.io.reading import open_image

_CACHE_BYTES = 2**30
_MIN_BYTES_OF_AN_IMAGE = _CACHE_BYTES // 128  # This also bounds the number of open files.


class ImageHeader(BaseModel, frozen=True):
    """All that is known of an image without its pixels."""

    shapes: tuple[Shape, ...]
    """Of each pyramid level."""
    dtype: str
    axes: tuple[Axis, ...]
    is_rgb: bool = False
    note: str | None = None

    @classmethod
    def of(cls, image: Image) -> "ImageHeader":
        """Describe an image."""
        return cls(
            shapes=tuple(tuple(level.shape) for level in image.levels),
            dtype=image.array.dtype.str,
            axes=image.axes,
            is_rgb=image.is_rgb,
            note=image.note,
        )


@dataclass(frozen=True)
class _DeferredArray:
    """One pyramid level, whose file is opened when it is indexed."""

    path: Path
    version: str
    level: int
    shape: Shape
    dtype: np.dtype[Any]

    def __getitem__(self, index: Index) -> Array:
        array = open_cached(self.path, self.version).levels[self.level]
        if tuple(array.shape) != self.shape:
            raise FewshotError(f"{self.path} has changed since it was opened.")
        return load(array, index)


def deferred_image(source: Source, version: str, header: ImageHeader) -> Image:
    """Make an image that opens its file when it is read. `version` changes whenever that does."""
    path = source.path.absolute()
    levels = tuple(
        _DeferredArray(path, version, level, shape, np.dtype(header.dtype))
        for level, shape in enumerate(header.shapes)
    )
    return Image(levels, header.axes, header.is_rgb, source=source, note=header.note)


def _size(image: Image) -> int:
    """The newest image must always fit, or a long stack would be read again for each plane."""
    in_memory = image.array.nbytes if isinstance(image.array, np.ndarray) else 0
    return min(max(in_memory, _MIN_BYTES_OF_AN_IMAGE), _CACHE_BYTES // 2)


_open_images: LRUCache[tuple[Path, str], Image] = LRUCache(_CACHE_BYTES, _size)
_lock = threading.Lock()


def open_cached(path: Path, version: str) -> Image:
    """Open an image, or reuse it if it was among the last that were opened."""
    key = (path.absolute(), version)
    with _lock:
        image = _open_images.get(key)
    if image is None:
        image = open_image(path)
        with _lock:
            _open_images[key] = image
    return image


def close_cached(path: Path, version: str) -> None:
    """Free an image that will not be read again."""
    with _lock:
        _open_images.pop((path.absolute(), version), None)
