"""Bring one raster onto another's grid, whatever their origin, resolution and CRS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.warp import Resampling, reproject

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Box, load
from napari_fewshot.io.file_array import from_windows, steps_in
from napari_fewshot.io.maps import MapPlace, of_window

_ANY_CRS = "EPSG:3857"  # GDAL wants one even where both grids share theirs.
_POINTS_ALONG_A_SIDE = 9
_MARGIN = 2
_MAX_SHIFT_IN_PIXELS = 0.01


def warped(source: Image, target: Image, path: Path, *, smooth: bool = False) -> LazyArray:
    """Return a scene on another's grid, as (rows, columns, bands), masked where it has nothing."""
    pixels = source.array
    if source.channel_axis is None:
        pixels = np.asanyarray(source.array)[..., None]
    if has_same_grid(source, target):
        return pixels
    source_place = _place(source)
    target_place = _place(target)
    has_crs = source_place.is_on_earth and target_place.is_on_earth

    def read(spans: Sequence[slice]) -> Array:
        rows, columns, bands = spans
        shape = (len(steps_in(rows)), len(steps_in(columns)))
        # As floats, so that NaN can mark what is not covered.
        result = np.full((len(steps_in(bands)), *shape), np.nan)
        box = footprint(target, Box(rows.start, columns.start, rows.stop, columns.stop), source)
        if box:
            step = max(int(min(np.divide(box.shape, shape))) // 2, 1)
            window = (slice(box.top, box.bottom, step), slice(box.left, box.right, step))
            values = np.ma.filled(load(pixels, (*window, bands)).astype(float), np.nan)
            reproject(
                np.moveaxis(values, -1, 0),
                result,
                src_transform=of_window(source_place.affine, *window),
                src_crs=source_place.crs if has_crs else _ANY_CRS,
                src_nodata=np.nan,
                dst_transform=of_window(target_place.affine, rows, columns),
                dst_crs=target_place.crs if has_crs else _ANY_CRS,
                dst_nodata=np.nan,
                resampling=Resampling.bilinear if smooth else Resampling.nearest,
            )
        result = np.moveaxis(result, 0, -1)
        is_missing = np.isnan(result)
        result[is_missing] = 0
        return np.ma.masked_array(result.astype(pixels.dtype), is_missing)

    return from_windows(path, (*target.plane_shape, source.channels), pixels.dtype, read)


def has_same_grid(first: Image, second: Image) -> bool:
    """Tell whether each pixel of one scene lies on the same pixel of the other."""
    if first.plane_shape != second.plane_shape:
        return False
    points = _points_in(first.plane().box)
    return bool(np.abs(carry_over(points, first, second) - points).max() < _MAX_SHIFT_IN_PIXELS)


def footprint(image: Image, box: Box, other: Image) -> Box | None:
    """Return the box of another scene that covers a box of this one, if they overlap."""
    points = carry_over(_points_in(box), image, other)
    if not np.isfinite(points).all():
        return None
    left, top = np.floor(points.min(axis=0)).astype(int).tolist()
    right, bottom = np.ceil(points.max(axis=0)).astype(int).tolist()
    if Box(top, left, bottom, right).intersection(other.plane().box) is None:
        return None
    wider = Box(top - _MARGIN, left - _MARGIN, bottom + _MARGIN, right + _MARGIN)
    return wider.intersection(other.plane().box)


def carry_over(points: Array, image: Image, other: Image) -> Array:
    """Turn (column, row) points of one scene into another's. NaN where its CRS does not reach."""
    place = _place(image)
    crs = place.crs.to_wkt() if place.crs and place.is_on_earth else None
    try:
        return _place(other).to_pixels(place.to_map(points), crs)
    except Exception:  # PROJ has no public error for that.
        return np.full(points.shape, np.nan)


def _place(image: Image) -> MapPlace:
    assert isinstance(image.geometry, MapGeometry)
    return MapPlace(image.geometry)


def _points_in(box: Box) -> Array:
    """Spread (column, row) points over a box, as its sides may be curved in another CRS."""
    columns = np.linspace(box.left, box.right, _POINTS_ALONG_A_SIDE)
    rows = np.linspace(box.top, box.bottom, _POINTS_ALONG_A_SIDE)
    return np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
