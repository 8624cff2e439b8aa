"""GeoTIFF."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import shapes
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.warp import transform, transform_geom

from napari_fewshot.core.arrays import Array, Index, LazyArray
from napari_fewshot.core.image import Image, MapGeometry, PixelSize
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.colours import palette
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.writing import STRIP_HEIGHT

_CACHE_BYTES = 64 * 2**20  # By default, GDAL keeps up to 5% of the machine's memory.
_EARTH_CENTRED_METRES = "EPSG:4978"
_LONGITUDE_AND_LATITUDE = "EPSG:4326"
_NOMINAL_SIZE_TOLERANCE = 0.01

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def read(path: Path, as_labels: bool) -> Image:
    """Open a scene, to be read in windows. Pixels without data are masked."""
    raster = _Raster(path, as_labels)
    dataset = raster.dataset
    array = FileArray(path, raster.shape, raster.dtype, raster.read)
    overviews = [raster.overview(number) for number in range(len(dataset.overviews(1)))]
    image = Image.from_array(array, -1)
    image = replace(image, levels=(array, *overviews), geometry=_geometry(dataset))
    pixel_size = _pixel_size(dataset)
    return image.with_pixel_size(pixel_size) if pixel_size else image


def write(path: Path, labels: LazyArray, image: Image, geometry: MapGeometry) -> None:
    """Write labels in a scene's place. No-data gets a value above all the classes."""
    width = image.plane_shape[1]
    strips = image.plane().cut((STRIP_HEIGHT, width))
    highest = max(int(labels[strip.box.slices].max()) for strip in strips)
    dtype = np.min_scalar_type(highest + 1)
    with _created(path, image, geometry, dtype) as file:
        for strip in strips:
            raise_if_cancelled()
            values = np.array(labels[strip.box.slices], dtype)
            if geometry.has_gaps:
                pixels = strip.read()
                has_no_data = np.ma.getmaskarray(pixels) | ~np.isfinite(np.asarray(pixels))
                values[has_no_data.any(-1)] = file.nodata
            file.write(values, 1, window=((strip.box.top, strip.box.bottom), (0, width)))


def outlines_on_the_map(path: Path) -> Iterator[tuple[dict[str, object], int]]:
    """Yield the polygons of a mask file in longitude and latitude, with their labels."""
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.open(path) as file:
        for polygon, value in shapes(rasterio.band(file, 1)):
            if value not in (0, file.nodata):
                yield transform_geom(file.crs, _LONGITUDE_AND_LATITUDE, polygon), int(value)


class _Raster:
    """An open GeoTIFF as (rows, columns, bands), without alpha and with a palette applied."""

    def __init__(self, path: Path, as_labels: bool) -> None:
        self.dataset = dataset = rasterio.open(path, driver="GTiff")
        self._path = path
        self._opened: dict[int | None, DatasetReader] = {None: dataset}
        self._lock = threading.Lock()
        kinds = dataset.colorinterp
        self._bands = [band for band, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha]
        self._palette = None
        self.shape = (dataset.height, dataset.width, len(self._bands))
        self.dtype = np.dtype(dataset.dtypes[0])
        if kinds[0] == ColorInterp.palette and not as_labels:
            colours = [colour[:3] for colour in dataset.colormap(1).values()]
            self._palette = np.array(colours, np.uint8)
            self.shape = (dataset.height, dataset.width, 3)
            self.dtype = self._palette.dtype

    def overview(self, number: int) -> FileArray:
        """Return a coarser level. It keeps no file open until it is read."""
        with self._open_overview(number) as dataset:
            shape = (*dataset.shape, self.shape[-1])
        return FileArray(self._path, shape, self.dtype, partial(self.read, overview=number))

    def read(self, index: Index, overview: int | None = None) -> Array:
        """Read any part of the scene, or of one of its overviews."""
        with self._lock:
            if overview is not None and overview not in self._opened:
                self._opened[overview] = self._open_overview(overview)
        spans = [part if isinstance(part, slice) else slice(part, part + 1, 1) for part in index]
        values = self._read_window(self._opened[overview], *spans)
        return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]

    def _open_overview(self, number: int) -> DatasetReader:
        return rasterio.open(self._path, driver="GTiff", overview_level=number)

    def _read_window(
        self, dataset: DatasetReader, rows: slice, columns: slice, bands: slice
    ) -> Array:
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        shape = tuple(len(range(span.start, span.stop, span.step)) for span in (rows, columns))
        wanted = self._bands[bands] if self._palette is None else self._bands
        gaps = None
        with self._lock, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            stored = dataset.read(wanted, window=window, out_shape=shape)
            values: Array = np.moveaxis(stored, 0, -1)
            if _has_mask(dataset):
                gaps = dataset.read_masks(self._bands, window=window, out_shape=shape) == 0
        if self._palette is not None:
            values = self._palette[values[..., 0]][..., bands]
        if gaps is None:
            return values
        # One band at 0 or 255 is just a dark or bright pixel; one at -9999 would ruin the contrast.
        gaps = gaps.all(0) if dataset.nodata in (0, 255) else gaps.any(0)
        return np.ma.masked_array(values, np.broadcast_to(gaps[..., None], values.shape))


def _has_mask(dataset: DatasetReader) -> bool:
    return MaskFlags.all_valid not in dataset.mask_flag_enums[0]


def _geometry(dataset: DatasetReader) -> MapGeometry:
    points, control_crs = dataset.gcps
    return MapGeometry(
        affine=tuple(map(tuple, np.reshape(tuple(dataset.transform), (3, 3)).tolist())),
        crs=dataset.crs.to_wkt() if dataset.crs else None,
        control_points=tuple((at.row, at.col, at.x, at.y, at.z) for at in points),
        control_crs=control_crs.to_wkt() if control_crs else None,
        has_gaps=_has_mask(dataset) or np.dtype(dataset.dtypes[0]).kind == "f",
    )


def _pixel_size(dataset: DatasetReader) -> PixelSize | None:
    """Measure the central pixel on the ground. Web Mercator's metres, for one, are not true."""
    crs = dataset.crs
    if crs is None or not (crs.is_projected or crs.is_geographic):
        return None
    row = dataset.height // 2
    column = dataset.width // 2
    on_map = dataset.xy([row, row + 1, row], [column, column, column + 1])
    sizes = np.zeros(2)
    with suppress(Exception):  # PROJ has no public error for a place that is off the Earth.
        centre, *neighbours = np.transpose(transform(crs, _EARTH_CENTRED_METRES, *on_map, [0] * 3))
        sizes = np.linalg.norm(neighbours - centre, axis=1)
    if crs.is_projected:
        nominal = np.array(dataset.res[::-1]) * crs.linear_units_factor[1]
        is_distorted = sizes.all() and np.abs(sizes / nominal - 1).max() > _NOMINAL_SIZE_TOLERANCE
        sizes = sizes if is_distorted else nominal
    is_real = sizes.all() and np.isfinite(sizes).all()
    return (float(sizes[0]), float(sizes[1])) if is_real else None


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
        "crs": geometry.crs,
        "transform": rasterio.Affine(*np.ravel(np.array(geometry.affine))[:6]),
        "nodata": np.iinfo(dtype).max,
        "tiled": True,
        "blockxsize": STRIP_HEIGHT,
        "blockysize": STRIP_HEIGHT,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as file:
            if geometry.control_points:
                points = [GroundControlPoint(*point) for point in geometry.control_points]
                file.gcps = (points, rasterio.CRS.from_user_input(geometry.control_crs or {}))
            if dtype == np.uint8:
                file.write_colormap(1, dict(enumerate(palette().tolist())))
            yield file
        path.write_bytes(memory.getbuffer())
