"""Read images and masks, with the axes that the file itself declares."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from natsort import natsorted, ns
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from napari_fewshot.errors import FewshotError, one_line
from napari_fewshot.images.axes import Planes, check_plane_size

TIFF_SUFFIXES = (".tif", ".tiff")

_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


def list_images(folder: Path) -> list[Path]:
    """A folder's images in natural order, without hidden files such as macOS's `._a.png`."""
    if not folder.is_dir():
        raise FewshotError(f"There is no folder {folder}.")
    files = (path for path in folder.iterdir() if path.suffix.lower() in _READERS and not path.is_dir())
    return natsorted((path for path in files if not path.name.startswith(".")), alg=ns.PATH | ns.IGNORECASE)


def read_image(path: Path) -> Planes:
    with _naming(path):
        return _reader(path)(path, False)


def read_labels(path: Path) -> NDArray[Any]:
    """Label values. A palette gives its indices, and grey that was saved as RGB gives the grey."""
    with _naming(path):
        planes = _reader(path)(path, True)
        if planes.channel_axis is None:
            return np.asarray(planes.array)
        channels = np.moveaxis(planes.array, planes.channel_axis, 0)
        if (channels != channels[0]).any():
            raise FewshotError("it is in colour, and labels must be grey values or palette indices.")
        return np.asarray(channels[0])


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FewshotError(f"There is no file {path}.")
    try:
        yield
    except Exception as error:  # Decoders raise nearly anything on a damaged file.
        raise FewshotError(f"Cannot read {path}: {one_line(error)}") from error


def _read_with_pillow(path: Path, as_labels: bool) -> Planes:
    frames = []
    with Image.open(path) as file:
        check_plane_size(file.height, file.width)
        if as_labels and file.format == "JPEG":
            return Planes(_undo_ringing(np.asarray(ImageOps.exif_transpose(file).convert("L"))))
        # A JPEG's further frames are previews or depth maps; a PNG's are a series.
        for frame in ImageSequence.Iterator(file) if file.format == "PNG" else [file]:
            image = ImageOps.exif_transpose(frame)
            if image.mode == "LA":
                image = image.convert("L")
            elif not (image.mode[0] in "1LIF" or (image.mode == "P" and as_labels)):
                image = image.convert("RGBA").convert("RGB")
            frames.append(np.asarray(image))
    return Planes(np.stack(frames) if len(frames) > 1 else frames[0], -1 if frames[0].ndim == 3 else None)


def _undo_ringing(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A black and white mask, without the greys that JPEG leaves along its edges."""
    white = grey > 127
    if np.count_nonzero((grey > 64) & (grey < 192)) > np.count_nonzero(white) / 4:
        raise FewshotError("JPEG changes label values, so it can hold only a black and white mask. Use PNG.")
    return white * np.uint8(255)


@contextmanager
def _refusing_damaged_tiffs() -> Iterator[None]:
    """Of a truncated stack, tifffile logs an error and returns the planes that are left."""
    errors: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return record.levelno < logging.ERROR

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if errors:
        raise FewshotError(f"it is truncated or damaged ({errors[0]}).")


def _read_tiff(path: Path, as_labels: bool) -> Planes:
    with _refusing_damaged_tiffs(), tifffile.TiffFile(path) as file:
        series = file.series[0]
        axes, page = series.axes, series.keyframe
        check_plane_size(page.imagelength, page.imagewidth)
        array = series.asarray()
        # ImageJ marks intensities as palette colours just to carry a look-up table.
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not (as_labels or file.is_imagej):
            array, axes = np.moveaxis(np.asarray(page.colormap)[:, array], 0, -1), axes + "S"
        elif page.extrasamples and page.extrasamples[-1] in _ALPHA and page.samplesperpixel in (2, 4):
            array = np.delete(array, -1, axes.index("S"))
    channel_axes = [axis for axis, name in enumerate(axes) if name in "CS"]
    if len(channel_axes) == 2:
        array = np.moveaxis(array, channel_axes, (-2, -1))
        return Planes(array.reshape(*array.shape[:-2], -1), -1)
    return Planes(array, channel_axes[0] if channel_axes else None)


_Reader = Callable[[Path, bool], Planes]
_READERS: dict[str, _Reader] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), _read_with_pillow),
    **dict.fromkeys(TIFF_SUFFIXES, _read_tiff),
}


def _reader(path: Path) -> _Reader:
    if path.suffix.lower() not in _READERS:
        raise FewshotError(f"its type is not one of {', '.join(_READERS)}.")
    return _READERS[path.suffix.lower()]
