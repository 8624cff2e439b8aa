"""TIFF: plain, ImageJ, OME and slides. A GeoTIFF is passed on to its own module."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import TiffFile, TiffPageSeries

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.file_array import stacked
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.microscopes import with_left_out
from napari_fewshot.io.formats.tiff_metadata import TiffGeometry, geometry_for, read_geometry
from napari_fewshot.io.formats.tiff_pixels import (
    CHANNEL_LETTERS,
    has_unnamed_axes,
    read_series,
    upright,
)
from napari_fewshot.io.formats.world_files import has_world_file
from napari_fewshot.io.writing import SOFTWARE, STRIP_HEIGHT, strips

_MAX_UNTILED_PIXELS = 8192**2
_GEO_TAGS = (
    "ModelPixelScaleTag",
    "ModelTiepointTag",
    "ModelTransformationTag",
    "RPCCoefficientTag",
    "GDAL_NODATA",
)
_PREVIEW_NAMES = ("thumbnail", "label", "macro", "overview", "preview", "map")


def read(path: Path, options: ReadOptions) -> Image:
    """Open a TIFF. All its series that are like the first make one stack."""
    with _refusing_damage() as log, TiffFile(path) as file:
        is_scene = any(name in file.pages.first.tags for name in _GEO_TAGS)
        if is_scene or (has_world_file(path) and len(file.series[0].pages) == 1):
            from napari_fewshot.io.formats import geotiff

            return geotiff.read(path, options)
        first = file.series[0]
        others = [series for series in file.series[1:] if not _is_preview(series, first)]
        alike = [first, *(series for series in others if _is_like(series, first))]
        images = [read_series(path, file, series, options) for series in alike]
        letters = "".join(letter for letter in first.axes if letter not in CHANNEL_LETTERS)
        if len(letters) > len(images[0].shape):  # The last was taken for channels.
            letters = letters[1:]
        geometry, axes = read_geometry(file, letters)
        orientation = int(file.pages.first.tags.valueof("Orientation", 1))
    image = images[0]
    if image.channel_axis is not None:
        axes.insert(image.channel_axis, Axis("c"))
    image = replace(image, axes=tuple(axes), geometry=geometry)
    image = replace(image, has_guessed_axes=has_unnamed_axes(first))
    if len(images) > 1:  # Stage positions, or a stack that was saved a page at a time.
        image = _stacked(path, image, [part.array for part in images], geometry, letters)
    if not options.as_stored:
        image = upright(path, image, orientation)
    if any("are zeroed" in record.getMessage() for record in log):
        note = (
            f"{path.name} lists planes that are missing, as after a stopped acquisition. "
            "They count as blank."
        )
        return replace(image, note=note)
    return with_left_out(image, path, len(others) + 1 - len(alike))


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
    """Tell a thumbnail or a slide's label. An image that is only smaller is none."""
    page = series.keyframe
    is_named = series.name.lower().startswith(_PREVIEW_NAMES)
    is_smaller = page.imagewidth < first.keyframe.imagewidth
    return (is_named and (is_smaller or series.kind == "svs")) or (is_smaller and page.is_reduced)


def _stacked(
    path: Path, first: Image, arrays: list[LazyArray], geometry: TiffGeometry, letters: str
) -> Image:
    """Join several series along a new first axis."""
    stack: LazyArray = stacked(path, arrays)
    if isinstance(first.array, np.ndarray):
        stack = stack[:]
    if geometry.is_ome:
        geometry = replace(geometry, has_series=True)
    else:
        options = {**geometry.options, "metadata": {"axes": f"Q{letters}"}}
        geometry = replace(geometry, options=options, is_imagej=False)
    return replace(first, levels=(stack,), axes=(Axis("q"), *first.axes), geometry=geometry)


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
