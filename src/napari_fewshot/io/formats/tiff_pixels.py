"""Read one series of a TIFF as its own viewer shows it. A large plain one stays on disk."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_fewshot.core.arrays import Array, Index, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.orientation import Turn
from napari_fewshot.core.region import load
from napari_fewshot.io.alpha import is_alpha
from napari_fewshot.io.file_array import FileArray, from_windows, steps_in
from napari_fewshot.io.formats import ReadOptions

MAX_BYTES_READ_AT_ONCE = 32 * 2**20
CHANNEL_LETTERS = "CS"

_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC)
"""Their decoders return RGB."""
_ALPHA_SAMPLE_SIDE = 512
_MAX_GUESSED_CHANNELS = 16
_MIN_SIDE_OVER_CHANNELS = 2.5


def read_series(path: Path, file: TiffFile, series: TiffPageSeries, options: ReadOptions) -> Image:
    """Open one series, in grey or RGB where it is stored in other colours, and without alpha."""
    page = series.keyframe
    # ImageJ marks intensities as palette colours just to carry a look-up table.
    is_raw = options.as_labels or file.is_imagej
    has_palette = page.photometric == PHOTOMETRIC.PALETTE and not is_raw
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not is_raw
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS
    needs_pillow = is_ycbcr or page.photometric == PHOTOMETRIC.CIELAB
    may_have_alpha = page.samplesperpixel in (2, 4) and any(
        kind in _ALPHA for kind in page.extrasamples[-1:]
    )
    channel_axes = [axis for axis, letter in enumerate(series.axes) if letter in CHANNEL_LETTERS]
    channel_axis = channel_axes[0] if channel_axes else None
    if _ends_in_channels(series) and not (options.as_labels or options.as_stored):
        channel_axis = -1
    is_plain = not (has_palette or is_inverted or is_cmyk or needs_pillow or len(channel_axes) > 1)
    # A file that calls its channels C says that they are not colours.
    may_be_rgb = "C" not in series.axes

    if series.nbytes > MAX_BYTES_READ_AT_ONCE and is_plain:
        number = file.series.index(series)
        levels = [
            _on_disk(path, level, number, depth)
            for depth, level in enumerate(series.levels)
            if level.axes == series.axes
        ]
        image = Image.from_array(levels[0], channel_axis)
        sample = next(image.planes()).middle((_ALPHA_SAMPLE_SIDE, _ALPHA_SAMPLE_SIDE))
        if may_have_alpha and is_alpha(sample.read()[..., -1]):
            levels = [_without_last(path, level, series.axes.index("S")) for level in levels]
        image = Image.from_array(levels[0], channel_axis)
        return replace(image, levels=tuple(levels), is_rgb=image.is_rgb and may_be_rgb)

    check_plane_size(page.imagelength, page.imagewidth)
    if needs_pillow:
        return Image.from_array(_converted_by_pillow(path, series), -1)
    array = series.asarray()
    if has_palette:
        return Image.from_array(np.moveaxis(np.asarray(page.colormap)[:, array], 0, -1), -1)
    if is_cmyk:
        array = _inks_to_rgb(array, series.axes.index("S"))
    elif may_have_alpha and is_alpha(array.take(-1, series.axes.index("S"))):
        array = np.delete(array, -1, series.axes.index("S"))
    if is_inverted:
        array = -array if array.dtype.kind == "f" else ~array
    if len(channel_axes) == 2:
        array = np.moveaxis(array, channel_axes, (-2, -1))
        array = array.reshape(*array.shape[:-2], -1)
        channel_axis = -1
    image = Image.from_array(array, channel_axis)
    return replace(image, is_rgb=image.is_rgb and may_be_rgb)


def upright(path: Path, image: Image, orientation: int) -> Image:
    """Turn an image as its orientation tag says. Its mask is then written without one."""
    turn = Turn.from_exif(orientation)
    if turn == Turn():
        return image
    rows, columns = (number for number, axis in enumerate(image.axes) if axis.name in "yx")
    levels = tuple(_turned(path, level, turn, (rows, columns)) for level in image.levels)
    turned = replace(image, levels=levels, geometry=None)
    if turn.transposes:
        axes = list(image.axes)
        axes[rows] = Axis("y", image.axes[columns].spacing)
        axes[columns] = Axis("x", image.axes[rows].spacing)
        turned = replace(turned, axes=tuple(axes))
    return turned


def has_unnamed_axes(series: TiffPageSeries) -> bool:
    """Tell an array that was saved as it is, so that any of its axes may hold channels."""
    return "Q" in series.axes and not set(series.axes) & set(CHANNEL_LETTERS)


def _ends_in_channels(series: TiffPageSeries) -> bool:
    if not has_unnamed_axes(series):
        return False
    *_, height, width, last = series.shape
    return last <= min(_MAX_GUESSED_CHANNELS, min(height, width) / _MIN_SIDE_OVER_CHANNELS)


def _turned(path: Path, array: LazyArray, turn: Turn, axes: tuple[int, int]) -> LazyArray:
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(turn.apply(array, axes))
    shape = turn.apply(np.broadcast_to(0, array.shape), axes).shape

    def read(spans: Sequence[slice]) -> Array:
        index = list(spans)
        flips = (turn.flips_rows, turn.flips_columns)
        targets = axes[::-1] if turn.transposes else axes
        for axis, is_flipped, stored_axis in zip(axes, flips, targets, strict=True):
            steps = steps_in(spans[axis])
            last = shape[axis] - 1
            mirrored = slice(last - steps[-1], last - steps[0] + 1, steps.step)
            index[stored_axis] = mirrored if is_flipped else spans[axis]
        return turn.apply(load(array, tuple(index)), axes)

    return from_windows(path, shape, array.dtype, read)


def _inks_to_rgb(inks: Array, axis: int) -> Array:
    full = 1.0 if inks.dtype.kind == "f" else np.iinfo(inks.dtype).max
    paper = 1 - inks.astype(np.float32) / full
    colours: Array = paper.take([0, 1, 2], axis) * paper.take([3], axis) * full
    return (colours if inks.dtype.kind == "f" else np.rint(colours)).astype(inks.dtype)


def _converted_by_pillow(path: Path, series: TiffPageSeries) -> Array:
    """Convert YCbCr or Lab, and leave each page as it is stored."""
    first = series.keyframe
    pages = []
    with PIL.Image.open(path) as file:
        for page in series.pages:
            assert page is not None
            is_subsampled = first.subsampling not in (None, (1, 1))
            if first.photometric == PHOTOMETRIC.YCBCR and not is_subsampled:
                stored = np.moveaxis(page.asarray(), first.axes.index("S"), -1)
                picture = PIL.Image.frombytes("YCbCr", stored.shape[1::-1], stored.tobytes())
                pages.append(np.asarray(picture.convert("RGB")))
            else:
                file.seek(page.index)
                turn = Turn.from_exif(int(first.tags.valueof("Orientation", 1)))
                pages.append(turn.undo(np.asarray(file.convert("RGB"))))
    shape = [size for size, letter in zip(series.shape, series.axes, strict=True) if letter != "S"]
    return np.reshape(pages, (*shape, 3))


def _without_last(path: Path, array: LazyArray, axis: int) -> FileArray:
    shape = list(array.shape)
    shape[axis] -= 1
    return FileArray(path, tuple(shape), array.dtype, array.__getitem__)


def _on_disk(path: Path, level: TiffPageSeries, series: int, depth: int) -> FileArray:
    """Open one pyramid level, to be read in windows."""
    import zarr

    last = level.pages[-1]
    if last is None or last.dataoffsets[-1] + last.databytecounts[-1] > last.parent.filehandle.size:
        raise FewshotError("it is truncated.")
    shape = level.shape

    if offset := level.dataoffset:
        dtype = level.dtype.newbyteorder(last.parent.byteorder)

        def read_uncompressed(index: Index) -> Array:
            # Mapped anew each time, so that the pages that were read do not pile up in memory.
            return np.array(np.memmap(path, dtype, "r", offset, shape)[index])

        return FileArray(path, shape, level.dtype, read_uncompressed)

    store = tifffile.imread(path, aszarr=True, series=series, level=depth)
    array = FileArray(path, shape, level.dtype, zarr.open_array(store, mode="r").__getitem__)
    weakref.finalize(array, store.close)
    return array
