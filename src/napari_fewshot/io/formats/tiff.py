"""TIFF: plain, ImageJ and OME. A GeoTIFF is passed on to its own module."""

import logging
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import TiffFile, TiffPageSeries

from napari_fewshot.core.arrays import Array, Index, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, Image, MapGeometry
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.formats.tiff_metadata import TiffGeometry, geometry_for, read_geometry
from napari_fewshot.io.writing import SOFTWARE, STRIP_HEIGHT, strips

MAX_BYTES_READ_AT_ONCE = 32 * 2**20

_MAX_UNTILED_PIXELS = 8192**2
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_GEO_TAGS = ("ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag", "GDAL_NODATA")
_CHANNEL_LETTERS = "CS"


def read(path: Path, as_labels: bool) -> Image:
    """Open a TIFF. All its series that are like the first make one stack."""
    with _refusing_damage() as log, TiffFile(path) as file:
        if any(name in file.pages.first.tags for name in _GEO_TAGS):
            from napari_fewshot.io.formats import geotiff

            return geotiff.read(path, as_labels)
        first = file.series[0]
        alike = [series for series in file.series if _is_like(series, first)]
        left_out = [
            series
            for series in file.series
            if not (_is_like(series, first) or _is_preview(series, first))
        ]
        images = [_read_series(path, file, series, as_labels) for series in alike]
        letters = "".join(letter for letter in first.axes if letter not in _CHANNEL_LETTERS)
        geometry, axes = read_geometry(file, letters)
    image = images[0]
    if image.channel_axis is not None:
        axes.insert(image.channel_axis, Axis("c"))
    image = replace(image, axes=tuple(axes), geometry=geometry)
    if len(images) > 1:  # Stage positions, or a stack that was saved a page at a time.
        image = _stacked(path, image, [part.array for part in images], geometry, letters)
    if any("are zeroed" in record.getMessage() for record in log):
        note = (
            f"{path.name} lists planes that are missing, as after a stopped acquisition. "
            "They count as blank."
        )
        return replace(image, note=note)
    if left_out:
        note = f"Left out {len(left_out)} of the images in {path.name}: they are unlike its first."
        return replace(image, note=note)
    return image


def member_files(path: Path) -> list[Path]:
    """List the files of an OME-TIFF that is spread over several."""
    with _refusing_damage(), TiffFile(path) as file:
        root = ElementTree.fromstring(file.ome_metadata or "<none/>")
    names = {Path(uuid.attrib["FileName"]).name for uuid in root.iterfind(".//{*}UUID[@FileName]")}
    if path.name not in names:  # It was renamed, so those are another image's.
        return [path]
    members = (path.with_name(name) for name in sorted(names))
    return [member for member in members if member.is_file()]


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of a TIFF's mask."""
    return ".tif"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write labels with their image's axes and spacing, or in its place on the map."""
    if image and isinstance(image.geometry, MapGeometry):
        from napari_fewshot.io.formats import geotiff

        geotiff.write(path, labels, image, image.geometry)
        return
    geometry = geometry_for(image)
    options = {"photometric": "minisblack", "compression": "zlib", "software": SOFTWARE}
    options |= geometry.options
    is_imagej = geometry.is_imagej and labels.dtype in (np.uint8, np.uint16)
    is_tiled = labels.shape[-2] * labels.shape[-1] > _MAX_UNTILED_PIXELS
    series_axes = 1 if geometry.has_series else 0
    with tifffile.TiffWriter(path, ome=geometry.is_ome, imagej=is_imagej) as file:
        for series in np.ndindex(*labels.shape[:series_axes]):
            file.write(
                _tiles(labels, series) if is_tiled else _pages(labels, series),
                shape=labels.shape[series_axes:],
                dtype=labels.dtype,
                tile=(STRIP_HEIGHT, STRIP_HEIGHT) if is_tiled else None,
                **options,  # type: ignore[arg-type]
            )


def _pages(labels: LazyArray, series: tuple[int, ...]) -> Iterator[Array]:
    for position in np.ndindex(*labels.shape[len(series) : -2]):
        raise_if_cancelled()
        yield np.asarray(labels[*series, *position])


def _tiles(labels: LazyArray, series: tuple[int, ...]) -> Iterator[Array]:
    for index in strips(labels.shape[len(series) :]):
        strip = np.asarray(labels[*series, *index])
        for left in range(0, strip.shape[1], STRIP_HEIGHT):
            yield strip[:, left : left + STRIP_HEIGHT]


def _is_like(series: TiffPageSeries, first: TiffPageSeries) -> bool:
    return (series.shape, series.axes, series.dtype) == (first.shape, first.axes, first.dtype)


def _is_preview(series: TiffPageSeries, first: TiffPageSeries) -> bool:
    return series.keyframe.imagewidth <= first.keyframe.imagewidth / 2


def _stacked(
    path: Path, first: Image, arrays: list[LazyArray], geometry: TiffGeometry, letters: str
) -> Image:
    """Join several series along a new first axis."""

    def read_part(index: Index) -> Array:
        series, *rest = index
        if isinstance(series, slice):
            return np.stack([array[*rest] for array in arrays[series]])
        return np.asarray(arrays[series][*rest])

    stack: LazyArray = FileArray(
        path, (len(arrays), *first.array.shape), first.array.dtype, read_part
    )
    if isinstance(first.array, np.ndarray):
        stack = stack[:]
    if geometry.is_ome:
        geometry = replace(geometry, has_series=True)
    else:
        options = {**geometry.options, "metadata": {"axes": f"Q{letters}"}}
        geometry = replace(geometry, options=options)
    return replace(first, levels=(stack,), axes=(Axis("q"), *first.axes), geometry=geometry)


def _read_series(path: Path, file: TiffFile, series: TiffPageSeries, as_labels: bool) -> Image:
    """Read one series as it is meant to look, without alpha. A large plain one stays on disk."""
    page = series.keyframe
    # ImageJ marks intensities as palette colours just to carry a look-up table.
    is_raw = as_labels or file.is_imagej
    has_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE and not is_raw
    is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not is_raw
    has_alpha = page.samplesperpixel in (2, 4) and any(
        kind in _ALPHA for kind in page.extrasamples[-1:]
    )
    channel_axes = [axis for axis, letter in enumerate(series.axes) if letter in _CHANNEL_LETTERS]
    channel_axis = channel_axes[0] if channel_axes else None
    is_grey_with_alpha = has_alpha and page.samplesperpixel == 2
    is_plain = not (has_palette or is_inverted or is_grey_with_alpha or len(channel_axes) > 1)

    if series.nbytes > MAX_BYTES_READ_AT_ONCE and is_plain:
        number = file.series.index(series)
        levels = tuple(
            _on_disk(path, level, number, depth, has_alpha)
            for depth, level in enumerate(series.levels)
            if level.axes == series.axes
        )
        return replace(Image.from_array(levels[0], channel_axis), levels=levels)

    check_plane_size(page.imagelength, page.imagewidth)
    array = series.asarray()
    if has_palette:
        return Image.from_array(np.moveaxis(np.asarray(page.colormap)[:, array], 0, -1), -1)
    if has_alpha:
        array = np.delete(array, -1, series.axes.index("S"))
    if is_inverted:
        array = -array if array.dtype.kind == "f" else ~array
    if len(channel_axes) == 2:
        array = np.moveaxis(array, channel_axes, (-2, -1))
        return Image.from_array(array.reshape(*array.shape[:-2], -1), -1)
    return Image.from_array(array, channel_axis)


def _on_disk(
    path: Path, level: TiffPageSeries, series: int, depth: int, has_alpha: bool
) -> FileArray:
    """Open one pyramid level, to be read in windows."""
    import zarr

    last = level.pages[-1]
    if last is None or last.dataoffsets[-1] + last.databytecounts[-1] > last.parent.filehandle.size:
        raise FewshotError("it is truncated.")
    stored_shape = level.shape
    shape = list(stored_shape)
    if has_alpha:
        shape[level.axes.index("S")] = 3

    if offset := level.dataoffset:
        dtype = level.dtype.newbyteorder(last.parent.byteorder)

        def read_uncompressed(index: Index) -> Array:
            # Mapped anew each time, so that the pages that were read do not pile up in memory.
            return np.array(np.memmap(path, dtype, "r", offset, stored_shape)[index])

        return FileArray(path, tuple(shape), level.dtype, read_uncompressed)

    store = tifffile.imread(path, aszarr=True, series=series, level=depth)
    array = FileArray(path, tuple(shape), level.dtype, zarr.open_array(store, mode="r").__getitem__)
    weakref.finalize(array, store.close)
    return array


@contextmanager
def _refusing_damage() -> Iterator[list[logging.LogRecord]]:
    """Raise if tifffile logs an error, as it does before it returns part of a truncated stack."""
    records: list[logging.LogRecord] = []
    this_thread = threading.get_ident()

    def take(record: logging.LogRecord) -> bool:
        if record.thread != this_thread:
            return True
        records.append(record)
        return False

    tifffile.logger().addFilter(take)
    try:
        yield records
    finally:
        tifffile.logger().removeFilter(take)
    for record in records:
        if record.levelno >= logging.ERROR:
            raise FewshotError(f"it is truncated or damaged ({record.getMessage()}).")
