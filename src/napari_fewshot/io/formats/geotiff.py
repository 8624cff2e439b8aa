"""GeoTIFF."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import shapes
from rasterio.warp import transform, transform_geom

from napari_fewshot.images.axes import Planes, check_plane_size
from napari_fewshot.images.labels import palette
from napari_fewshot.images.units import in_metres
from napari_fewshot.io.image_file import ImageFile, Windows
from napari_fewshot.io.writing import row_strips

_CACHE_BYTES = 64 * 2**20  # By default, GDAL keeps up to 5% of the machine's memory.

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def read(path: Path, as_labels: bool) -> ImageFile:
    raster = _Raster(path, as_labels)
    dataset = raster.dataset
    shape = (dataset.height, dataset.width, 3 if raster.colours is not None else len(raster.bands))
    array: Any = Windows(
        path, shape, dataset.dtypes[0] if raster.colours is None else np.uint8, raster.read
    )
    if as_labels:
        check_plane_size(*shape[:2])
        array = array[:, :, :]
    planes = Planes(array, -1, pixel_size=_pixel_size(dataset))
    return ImageFile(
        planes, ".tif", partial(_write, planes, dataset), is_georeferenced=dataset.crs is not None
    )


def outlines_on_the_map(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """A result's polygons in longitude and latitude, with their labels."""
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.open(path) as file:
        for geometry, value in shapes(rasterio.band(file, 1)):
            if value not in (0, file.nodata):
                yield transform_geom(file.crs, "EPSG:4326", geometry), int(value)


class _Raster:
    def __init__(self, path: Path, as_labels: bool) -> None:
        self.dataset, self._lock = rasterio.open(path, driver="GTiff"), threading.Lock()
        kinds = self.dataset.colorinterp
        self.bands = [band for band, kind in enumerate(kinds, start=1) if kind != ColorInterp.alpha]
        self.colours = None
        if kinds[0] == ColorInterp.palette and not as_labels:
            self.colours = np.array(
                [colour[:3] for colour in self.dataset.colormap(1).values()], np.uint8
            )

    def read(self, index: tuple[slice, slice, slice | int]) -> Any:
        dataset, (rows, columns, bands) = self.dataset, index
        if not isinstance(bands, slice):  # dask may pass on a layer's own index.
            return self.read((rows, columns, slice(bands, bands + 1 or None)))[..., 0]
        window = (rows.indices(dataset.height)[:2], columns.indices(dataset.width)[:2])
        wanted = self.bands if self.colours is not None else self.bands[bands]
        with self._lock, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            values = np.moveaxis(dataset.read(wanted, window=window), 0, -1)
            has_gaps = MaskFlags.all_valid not in dataset.mask_flag_enums[0]
            gaps = dataset.read_masks(self.bands, window=window) == 0 if has_gaps else None
        values = values if self.colours is None else self.colours[values[..., 0]][..., bands]
        if gaps is None:
            return values
        # One band at 0 or 255 is just a dark or bright pixel; one at -9999 would ruin the contrast.
        gaps = gaps.all(0) if dataset.nodata in (0, 255) else gaps.any(0)
        return np.ma.masked_array(values, np.broadcast_to(gaps[..., None], values.shape))


def _pixel_size(dataset: Any) -> tuple[float, float] | None:
    """On the ground, at the centre. Web Mercator's metres, for one, are half as long at 60 degrees."""
    crs = dataset.crs
    if crs is None or not (crs.is_projected or crs.is_geographic):
        return None
    row, column = dataset.height // 2, dataset.width // 2
    on_map = dataset.xy([row, row + 1, row], [column, column, column + 1])
    sizes = np.zeros(2)
    with suppress(Exception):  # PROJ has no public error for a place that is off the Earth.
        centre, *neighbours = np.transpose(transform(crs, "EPSG:4978", *on_map, [0] * 3))
        sizes = np.linalg.norm(neighbours - centre, axis=1)
    if crs.is_projected:
        nominal = np.array(dataset.res[::-1]) * crs.linear_units_factor[1]
        sizes = sizes if sizes.all() and np.abs(sizes / nominal - 1).max() > 0.01 else nominal
    return in_metres(sizes, ["m", "m"])


def _write(image: Planes, source: Any, path: Path, labels: Any) -> None:
    """No-data gets the type's highest value, in a wider type if a class has that."""
    height, width = image.plane_shape
    strips = [rows for (rows,) in row_strips((height, width))]
    dtype = np.min_scalar_type(max(int(labels[rows].max()) for rows in strips) + 1)
    has_gaps = MaskFlags.all_valid not in source.mask_flag_enums[0] or image.array.dtype.kind == "f"
    profile = {"driver": "GTiff", "height": height, "width": width, "count": 1, "dtype": dtype}
    profile |= {"crs": source.crs, "transform": source.transform, "nodata": np.iinfo(dtype).max}
    storage = {
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), _created(path, profile | storage) as file:
        if source.gcps[0]:
            file.gcps = source.gcps
        if dtype == np.uint8:
            file.write_colormap(1, dict(enumerate(palette().tolist())))
        for rows in strips:
            strip = np.array(labels[rows], dtype)
            if has_gaps:
                pixels = image.read((rows, slice(None)))
                strip[(np.ma.getmaskarray(pixels) | ~np.isfinite(np.asarray(pixels))).any(-1)] = (
                    file.nodata
                )
            file.write(strip, 1, window=((rows.start, rows.stop), (0, width)))


@contextmanager
def _created(path: Path, profile: dict[str, Any]) -> Iterator[Any]:
    """In memory first. GDAL writes much as it closes a file, and rasterio does not raise if the disk is full then."""
    with rasterio.MemoryFile() as memory:
        with memory.open(**profile) as file:
            yield file
        path.write_bytes(memory.getbuffer())
