"""TIFF: plain, ImageJ and OME."""

import logging
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.axes import Planes, check_plane_size, from_the_end
from napari_fewshot.images.units import in_metres
from napari_fewshot.io.image_file import LARGEST_READ_AT_ONCE, ImageFile, Windows
from napari_fewshot.io.writing import save_tiff

_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_GEO_TAGS = ("ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag", "GDAL_NODATA")
_IMAGEJ_GEOMETRY = ("unit", "yunit", "zunit", "spacing", "finterval", "tunit")


def read(path: Path, as_labels: bool) -> ImageFile:
    with _refusing_damaged_tiffs() as log, tifffile.TiffFile(path) as file:
        if any(name in file.pages.first.tags for name in _GEO_TAGS):
            geotiff: ImageFile = import_module("napari_fewshot.io.formats.geotiff").read(
                path, as_labels
            )
            return geotiff
        first = file.series[0]
        alike = [each for each in file.series if _layout(each) == _layout(first)]
        unlike = [
            each
            for each in file.series
            if _layout(each) != _layout(first) and not _is_preview(each, first)
        ]
        parts = [_read_series(path, file, each, as_labels) for each in alike]
        (array, channel_axis), axes = (
            parts[0],
            "".join(name for name in first.axes if name not in "CS"),
        )
        geometry, pixel_size = _read_geometry(file, axes)
    if len(parts) > 1:  # Stage positions, or a stack that was saved a page at a time.
        array, channel_axis = (
            _stack(path, [each for each, _ in parts]),
            from_the_end(channel_axis, array.ndim),
        )
        geometry |= (
            {"as_series": True} if geometry.get("ome") else {"metadata": {"axes": f"Q{axes}"}}
        )
    left_out = (
        f"Left out {len(unlike)} of the images in {path.name}, as they are unlike its first."
        if unlike
        else None
    )
    if any("are zeroed" in each.getMessage() for each in log):
        left_out = f"{path.name} lists planes that are missing, as after a stopped acquisition. They count as blank."
    planes = Planes(array, channel_axis, pixel_size=pixel_size)
    return ImageFile(planes, ".tif", partial(save_tiff, **geometry), left_out=left_out)


def other_files(path: Path) -> set[Path]:
    with _refusing_damaged_tiffs(), tifffile.TiffFile(path) as file:
        names = ElementTree.fromstring(file.ome_metadata or "<none/>").iterfind(
            ".//{*}UUID[@FileName]"
        )
        own = {path.with_name(Path(each.attrib["FileName"]).name) for each in names}
    return own if path in own else set()  # Else it was renamed, and those are another image's.


def _layout(series: Any) -> tuple[Any, ...]:
    return series.shape, series.axes, series.dtype


def _is_preview(series: Any, first: Any) -> bool:
    return bool(series.keyframe.imagewidth <= first.keyframe.imagewidth / 2)


def _stack(path: Path, parts: list[Any]) -> Any:
    def read_window(index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        return (
            np.stack([each[*rest] for each in parts[first]])
            if isinstance(first, slice)
            else parts[first][*rest]
        )

    if isinstance(parts[0], np.ndarray):
        return np.stack(parts)
    return Windows(path, (len(parts), *parts[0].shape), parts[0].dtype, read_window)


def _read_series(
    path: Path, file: tifffile.TiffFile, series: Any, as_labels: bool
) -> tuple[Any, int | None]:
    """The array and its channel axis."""
    axes, page = series.axes, series.keyframe
    # ImageJ marks intensities as palette colours just to carry a look-up table.
    has_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE and not (
        as_labels or file.is_imagej
    )
    has_alpha = (
        bool(page.extrasamples)
        and page.extrasamples[-1] in _ALPHA
        and page.samplesperpixel in (2, 4)
    )
    is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not (
        as_labels or file.is_imagej
    )
    channel_axes = [axis for axis, name in enumerate(axes) if name in "CS"]
    is_plain = not (
        has_palette
        or is_inverted
        or len(channel_axes) > 1
        or (has_alpha and page.samplesperpixel == 2)
    )
    if series.nbytes > LARGEST_READ_AT_ONCE and is_plain and not as_labels:
        return _in_windows(path, series, file.series.index(series), has_alpha), next(
            iter(channel_axes), None
        )
    check_plane_size(page.imagelength, page.imagewidth)
    array = series.asarray()
    if has_palette:
        return np.moveaxis(np.asarray(page.colormap)[:, array], 0, -1), -1
    if has_alpha:
        array = np.delete(array, -1, axes.index("S"))
    if is_inverted:
        array = -array if array.dtype.kind == "f" else ~array
    if len(channel_axes) == 2:
        array = np.moveaxis(array, channel_axes, (-2, -1))
        return array.reshape(*array.shape[:-2], -1), -1
    return array, next(iter(channel_axes), None)


def _in_windows(path: Path, series: Any, number: int, has_alpha: bool) -> Windows:
    """Uncompressed data is mapped anew for each window, so that the pages that were read do not pile up."""
    import zarr

    last = series.pages[-1]
    if last is None or last.dataoffsets[-1] + last.databytecounts[-1] > last.parent.filehandle.size:
        raise FewshotError("it is truncated.")
    shape, stored_shape, offset = list(series.shape), series.shape, series.dataoffset
    dtype = np.dtype(series.parent.byteorder + series.dtype.char)
    store = None if offset else tifffile.imread(path, aszarr=True, series=number, level=0)
    chunks = None if store is None else zarr.open_array(store, mode="r")
    if has_alpha:
        shape[series.axes.index("S")] = 3

    def read_window(index: Any) -> Any:
        index = (
            (*index, *[slice(None)] * (len(shape) - len(index)))
            if isinstance(index, tuple)
            else (index,)
        )
        index = tuple(
            slice(*at.indices(n)) if isinstance(at, slice) else at
            for at, n in zip(index, shape, strict=False)
        )
        source: Any = (
            np.memmap(path, dtype, "r", offset, stored_shape) if chunks is None else chunks
        )
        return np.array(source[index])

    if store is not None:
        weakref.finalize(read_window, store.close)
    return Windows(path, tuple(shape), series.dtype, read_window)


def _read_geometry(
    file: tifffile.TiffFile, axes: str
) -> tuple[dict[str, Any], tuple[float, float] | None]:
    """What a result's file should repeat, and the pixel size. A plain TIFF's dots per inch are not one."""
    page = file.pages.first
    geometry: dict[str, Any] = {"metadata": {"axes": axes}}
    if "XResolution" in page.tags and min(page.resolution) > 0:
        geometry |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    if file.is_ome and file.ome_metadata:
        images = tifffile.xml2dict(file.ome_metadata)["OME"].get("Image", {})
        pixels = (images[0] if isinstance(images, list) else images).get("Pixels", {})
        sizes = {
            name: value
            for name, value in pixels.items()
            if name.startswith(("PhysicalSize", "TimeIncrement"))
        }
        geometry |= {"ome": set(axes) <= set("TZYX"), "metadata": sizes | {"axes": axes}}
        lengths = [sizes.get(f"PhysicalSize{name}") for name in "YX"]
        return geometry, in_metres(
            lengths, [sizes.get(f"PhysicalSize{name}Unit", "um") for name in "YX"]
        )
    if imagej := file.imagej_metadata:
        sizes = {name: imagej[name] for name in _IMAGEJ_GEOMETRY if name in imagej}
        geometry |= {"imagej": set(axes) <= set("TZYX"), "metadata": sizes | {"axes": axes}}
        lengths = [1 / each for each in geometry.get("resolution", ())][::-1]
        return geometry, in_metres(
            lengths, [sizes.get("yunit", sizes.get("unit")), sizes.get("unit")]
        )
    return geometry, None


@contextmanager
def _refusing_damaged_tiffs() -> Iterator[list[logging.LogRecord]]:
    """Of a truncated stack, tifffile only logs an error, and returns the planes that are left. Yields its log."""
    records: list[logging.LogRecord] = []
    reader = threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread != reader:
            return True
        records.append(record)
        return False

    tifffile.logger().addFilter(note)
    try:
        yield records
    finally:
        tifffile.logger().removeFilter(note)
    if errors := [each.getMessage() for each in records if each.levelno >= logging.ERROR]:
        raise FewshotError(f"it is truncated or damaged ({errors[0]}).")
