"""Scenes, through GDAL: GeoTIFF, JPEG 2000, and pictures with a world file."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import shapes
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.rpc import RPC

from napari_fewshot.core.arrays import Array, LazyArray, has_data
from napari_fewshot.core.geometry import MapGeometry, as_matrix
from napari_fewshot.core.image import Image
from napari_fewshot.core.orientation import directions_of
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.alpha import is_alpha
from napari_fewshot.io.colours import palette
from napari_fewshot.io.file_array import FileArray, from_windows, steps_in
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.world_files import crs_beside
from napari_fewshot.io.maps import MapPlace, control_points
from napari_fewshot.io.writing import SOFTWARE, STRIP_HEIGHT, strips

_CACHE_BYTES = 64 * 2**20  # By default, GDAL keeps up to 5% of the machine's memory.
_DRIVERS = {".jp2": "JP2OpenJPEG", ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_DRIVERS |= {".bmp": "BMP", ".webp": "WEBP"}
"""Left to choose, GDAL would follow a disguised virtual file to any other file or address."""
_ALPHA_SAMPLE_SIDE = 512

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def read(path: Path, options: ReadOptions) -> Image:
    """Open a scene, to be read in windows. Pixels without data are masked."""
    raster = _Raster(path, options.as_labels)
    levels = (raster.level(None), *map(raster.level, range(len(raster.dataset.overviews(1)))))
    image = replace(Image.from_array(levels[0], -1), levels=levels)
    return with_place(image, _geometry(path, raster.dataset))


def placed_like(path: Path, image: Image) -> Image:
    """Give a picture the place that its world file says."""
    with open_dataset(path) as dataset:
        return with_place(image, replace(_geometry(path, dataset), has_gaps=False))


def with_place(image: Image, geometry: MapGeometry) -> Image:
    """Give a plane a geometry, and the pixel size and the directions that follow from it."""
    place = MapPlace(geometry)
    image = replace(image, geometry=geometry if place.is_known or geometry.has_gaps else None)
    if not place.is_known:
        return image
    origin, *neighbours = place.to_map(np.array([[0.0, 0], [0, 1], [1, 0]]))
    image = replace(image, directions=directions_of(neighbours - origin))
    pixel_size = place.pixel_size(image.plane_shape)
    if pixel_size and place.crs is None:
        note = "It has no CRS, so its coordinates are taken for metres. A .prj file gives it one."
        image = replace(image, note=note)
    return image.with_pixel_size(pixel_size) if pixel_size else image


def open_dataset(path: Path, **options: object) -> DatasetReader:
    """Open a file with the one driver that its suffix names."""
    return rasterio.open(path, driver=_DRIVERS.get(path.suffix.lower(), "GTiff"), **options)


def write(path: Path, labels: LazyArray, image: Image, geometry: MapGeometry) -> None:
    """Write labels in a scene's place. No-data gets a value above all the classes."""
    width = image.plane_shape[1]
    parts = image.plane().cut((STRIP_HEIGHT, width))
    highest = max(int(labels[strip.box.slices].max()) for strip in parts)
    dtype = np.min_scalar_type(highest + 1)
    with _created(path, image, geometry, dtype) as file:
        for strip in parts:
            raise_if_cancelled()
            values = np.array(labels[strip.box.slices], dtype)
            if geometry.has_gaps:
                values[~has_data(strip.read()).all(axis=-1)] = file.nodata
            file.write(values, 1, window=((strip.box.top, strip.box.bottom), (0, width)))


def trace_in_strips(
    labels: LazyArray, position: tuple[int, ...]
) -> Iterator[tuple[dict[str, object], int]]:
    """Yield a large plane's polygons in pixels. GDAL traces a file a few rows at a time."""
    height, width = labels.shape[-2:]
    profile = {"height": height, "width": width, "count": 1, "dtype": "int32", "bigtiff": "yes"}
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", compress="zstd", zstd_level=1, **profile) as file:
            for (rows,) in strips((height, width)):
                assert isinstance(rows, slice)
                values = np.asarray(labels[*position, rows], np.int32)
                file.write(values, 1, window=((rows.start, rows.stop), (0, width)))
        with memory.open() as file:
            for polygon, value in shapes(rasterio.band(file, 1)):
                if value:
                    yield polygon, int(value)


class _Raster:
    """An open scene as (rows, columns, bands), without alpha and with a palette applied."""

    def __init__(self, path: Path, as_labels: bool) -> None:
        self.dataset = dataset = open_dataset(path)
        self._path = path
        self._opened: dict[int | None, DatasetReader] = {None: dataset}
        self._lock = threading.Lock()
        alphas = _alpha_bands(dataset)
        self._bands = [band for band in dataset.indexes if band not in alphas]
        # QGIS marks a mask's background as no-data.
        is_background = as_labels and dataset.nodata == 0
        self._has_mask = _has_mask(dataset) and not is_background
        self._palette = None
        if dataset.colorinterp[0] == ColorInterp.palette and not as_labels:
            colours = [colour[:3] for colour in dataset.colormap(1).values()]
            self._palette = np.array(colours, np.uint8)

    def level(self, overview: int | None) -> FileArray:
        """Return the scene, or one of its overviews, which keeps no file open until it is read."""
        shape = self.dataset.shape
        if overview is not None:
            with open_dataset(self._path, overview_level=overview) as dataset:
                shape = dataset.shape
        read = partial(self._read, overview)
        if self._palette is not None:
            return from_windows(self._path, (*shape, 3), np.uint8, read)
        return from_windows(self._path, (*shape, len(self._bands)), self.dataset.dtypes[0], read)

    def _read(self, overview: int | None, spans: Sequence[slice]) -> Array:
        rows, columns, bands = spans
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        shape = (len(steps_in(rows)), len(steps_in(columns)))
        wanted = self._bands[bands] if self._palette is None else self._bands
        gaps = None
        with self._lock, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            if overview not in self._opened:
                self._opened[overview] = open_dataset(self._path, overview_level=overview)
            dataset = self._opened[overview]
            values: Array = np.moveaxis(dataset.read(wanted, window=window, out_shape=shape), 0, -1)
            if self._has_mask:
                gaps = dataset.read_masks(self._bands, window=window, out_shape=shape) == 0
        if self._palette is not None:
            values = self._palette[values[..., 0]][..., bands]
        if gaps is None:
            return values
        # One band at 0 or 255 is just a dark or bright pixel; one at -9999 would ruin the contrast.
        gaps = gaps.all(0) if dataset.nodata in (0, 255) else gaps.any(0)
        return np.ma.masked_array(values, np.broadcast_to(gaps[..., None], values.shape))


def _alpha_bands(dataset: DatasetReader) -> list[int]:
    """List the bands that are called alpha and look like it, on a few rows across the scene."""
    rows = np.linspace(0, dataset.height - 1, 16).astype(int).tolist()
    width = min(dataset.width, _ALPHA_SAMPLE_SIDE)
    left = (dataset.width - width) // 2
    windows = [((row, row + 1), (left, left + width)) for row in rows]
    return [
        band
        for band, kind in enumerate(dataset.colorinterp, start=1)
        if kind == ColorInterp.alpha
        and is_alpha(np.stack([dataset.read(band, window=window) for window in windows]))
    ]


def _has_mask(dataset: DatasetReader) -> bool:
    flags = dataset.mask_flag_enums[0]
    if MaskFlags.alpha in flags:
        return bool(_alpha_bands(dataset))
    return MaskFlags.all_valid not in flags


def _geometry(path: Path, dataset: DatasetReader) -> MapGeometry:
    points, control_crs = dataset.gcps
    has_matrix = not dataset.transform.is_identity and not dataset.transform.is_degenerate
    crs = dataset.crs or control_crs
    if crs is None and (text := crs_beside(path)):
        crs = rasterio.CRS.from_user_input(text)
    return MapGeometry(
        affine=as_matrix(np.reshape(tuple(dataset.transform), (3, 3))) if has_matrix else None,
        crs=crs.to_wkt() if crs else None,
        control_points=tuple((at.row, at.col, at.x, at.y, at.z) for at in points),
        rpcs=dataset.rpcs.to_dict() if dataset.rpcs else None,
        has_gaps=_has_mask(dataset) or np.dtype(dataset.dtypes[0]).kind == "f",
    )


@contextmanager
def _created(
    path: Path, image: Image, geometry: MapGeometry, dtype: np.dtype
) -> Iterator[DatasetWriter]:
    """Build a mask file in memory: rasterio does not raise if the disk fills as one closes."""
    profile = {
        "driver": "GTiff",
        "height": image.plane_shape[0],
        "width": image.plane_shape[1],
        "count": 1,
        "dtype": dtype,
        "crs": None if geometry.control_points else geometry.crs,
        "transform": MapPlace(geometry).affine,
        "rpcs": RPC(**dict(geometry.rpcs)) if geometry.rpcs else None,
        "nodata": np.iinfo(dtype).max,
        "tiled": True,
        "blockxsize": STRIP_HEIGHT,
        "blockysize": STRIP_HEIGHT,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as file:
            file.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
            if geometry.control_points:
                crs = rasterio.CRS.from_user_input(geometry.crs or {})
                file.gcps = (control_points(geometry), crs)
            if dtype == np.uint8:
                file.write_colormap(1, dict(enumerate(palette().tolist())))
            yield file
        path.write_bytes(memory.getbuffer())
