"""Images that hold neither pixels nor an open file, so thousands can wait or travel to a worker."""

import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from pydantic import BaseModel

from napari_fewshot.core.arrays import Array, Index, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import VolumeGeometry
from napari_fewshot.core.image import Axis, Image, Source
from napari_fewshot.core.orientation import Direction
from napari_fewshot.core.region import load
from napari_fewshot.io.reading import open_source

READERS_REVISION = 1
"""Raise it when a reader comes to describe a file differently."""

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
    directions: tuple[Direction | None, ...] = ()
    has_guessed_axes: bool = False
    band_names: tuple[str, ...] = ()
    as_stored: bool = False
    """Whether its labels lie on the file's stored layout, and not on the upright one."""
    revision: int = 0
    """That of the readers which described it."""

    @classmethod
    def of(cls, image: Image, *, as_stored: bool = False) -> "ImageHeader":
        """Describe an image."""
        return cls(
            shapes=tuple(tuple(level.shape) for level in image.levels),
            dtype=image.array.dtype.str,
            axes=image.axes,
            is_rgb=image.is_rgb,
            note=image.note,
            directions=image.directions,
            has_guessed_axes=image.has_guessed_axes,
            band_names=image.band_names,
            as_stored=as_stored,
            revision=READERS_REVISION,
        )


class FileVersion(NamedTuple):
    """What is needed to open an image again, and to tell it from a later one in its place."""

    source: Source
    signature: str
    as_stored: bool = False


@dataclass(frozen=True)
class _DeferredArray:
    """One pyramid level, whose file is opened when it is indexed."""

    file: FileVersion
    level: int
    shape: Shape
    dtype: np.dtype[Any]

    def __getitem__(self, index: Index) -> Array:
        array = open_cached(self.file).levels[self.level]
        if tuple(array.shape) != self.shape:
            raise FewshotError(f"{self.file.source.name} has changed since it was opened.")
        return load(array, index)


def deferred_image(source: Source, signature: str, header: ImageHeader) -> Image:
    """Make an image that opens its file when it is read. `signature` changes when that does."""
    files = tuple(file.absolute() for file in source.files)
    anywhere = Source(source.path.absolute(), files, source.set_name)
    file = FileVersion(anywhere, signature, header.as_stored)
    levels = tuple(
        _DeferredArray(file, level, shape, np.dtype(header.dtype))
        for level, shape in enumerate(header.shapes)
    )
    return Image(
        levels,
        header.axes,
        header.is_rgb,
        source=source,
        note=header.note,
        directions=header.directions,
        has_guessed_axes=header.has_guessed_axes,
        band_names=header.band_names,
    )


def undeferred(image: Image) -> Image:
    """Open a deferred image's file, for its geometry and its own arrays. Any other stays."""
    if not isinstance(image.array, _DeferredArray):
        return image
    return open_cached(image.array.file).with_channel_axis(image.channel_axis)


def _size(image: Image) -> int:
    """The newest image must always fit, or a long stack would be read again for each plane."""
    is_read = isinstance(image.array, np.ndarray) or isinstance(image.geometry, VolumeGeometry)
    in_memory = math.prod(image.array.shape) * image.array.dtype.itemsize if is_read else 0
    return min(max(in_memory, _MIN_BYTES_OF_AN_IMAGE), _CACHE_BYTES // 2)


_open_images: LRUCache[tuple[Path, str, bool], Image] = LRUCache(_CACHE_BYTES, _size)
_lock = threading.Lock()


def open_cached(file: FileVersion) -> Image:
    """Open an image, or reuse it if it was among the last that were opened."""
    key = (file.source.path.absolute(), file.signature, file.as_stored)
    with _lock:
        image = _open_images.get(key)
    if image is None:
        image = open_source(file.source, as_stored=file.as_stored)
        with _lock:
            _open_images[key] = image
    return image


def close_cached(path: Path, signature: str) -> None:
    """Free an image that will not be read again."""
    with _lock:
        for as_stored in (False, True):
            _open_images.pop((path.absolute(), signature, as_stored), None)
