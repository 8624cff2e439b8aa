"""Go between a scene's pixels, its map and the Earth."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from rasterio import CRS, Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer
from rasterio.warp import transform

from napari_fewshot.core.arrays import Array, PlaneShape
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.image import PixelSize

LONGITUDE_AND_LATITUDE = "EPSG:4326"

_EARTH_CENTRED_METRES = "EPSG:4978"
_NOMINAL_SIZE_TOLERANCE = 0.01
_MAX_LONGITUDE = 360
_MAX_LATITUDE = 90
_MAX_PIXEL_IN_DEGREES = 0.005


class MapPlace:
    """A scene's place, be it given by a matrix, by control points or by RPCs.

    Points are (count, 2). In pixels they are (column, row), counted from the scene's corner.
    """

    def __init__(self, geometry: MapGeometry) -> None:
        self._geometry = geometry
        self.affine = Affine(*np.ravel(geometry.affine)[:6]) if geometry.affine else None
        self.crs = CRS.from_wkt(geometry.crs) if geometry.crs else None
        self._height = 0.0
        if geometry.rpcs and not (self.affine or geometry.control_points):
            self.crs = CRS.from_user_input(LONGITUDE_AND_LATITUDE)
            self._height = geometry.rpcs["height_off"]  # The terrain's mean, for want of a model.

    @property
    def is_known(self) -> bool:
        """Whether the scene has a place at all."""
        return bool(self.affine or self._geometry.control_points or self._geometry.rpcs)

    @property
    def is_on_earth(self) -> bool:
        """Whether its coordinates can be turned into longitude and latitude."""
        crs = self.crs
        return self.is_known and crs is not None and bool(crs.is_projected or crs.is_geographic)

    def to_map(self, pixels: Array) -> Array:
        """Return the map's coordinates of some points in pixels."""
        columns, rows = pixels.T
        if self.affine:
            return _transformed(self.affine, pixels)
        heights = np.full(len(rows), self._height)
        return np.column_stack(self._model.xy(rows, columns, heights, offset="ul"))

    def to_pixels(self, points: Array, crs: str | None = None) -> Array:
        """Return the pixel coordinates of points on this map, or in another `crs`."""
        x, y = points.T
        if crs and self.is_on_earth and CRS.from_user_input(crs) != self.crs:
            x, y = np.array(transform(crs, self.crs, x, y))
        if self.affine:
            return _transformed(~self.affine, np.column_stack([x, y]))
        rows, columns = self._model.rowcol(x, y, np.full(len(x), self._height), op=np.positive)
        return np.column_stack([columns, rows])

    def pixel_size(self, shape: PlaneShape) -> PixelSize | None:
        """Measure the central pixel on the ground. Web Mercator's metres, for one, are not true."""
        if not self.is_known:
            return None
        centre = np.array(shape[::-1]) // 2 + 0.5
        on_map = self.to_map(centre + np.array([[0, 0], [0, 1], [1, 0]]))
        nominal = np.linalg.norm(on_map[1:] - on_map[0], axis=1)
        if self.affine:  # Without the rounding that large coordinates bring.
            nominal = np.hypot([self.affine.b, self.affine.a], [self.affine.e, self.affine.d])
        sizes = np.zeros(2)
        if self.crs is not None and self.is_on_earth:
            with suppress(Exception):  # PROJ has no public error for a place off the Earth.
                in_space = transform(self.crs, _EARTH_CENTRED_METRES, *on_map.T, [0] * 3)
                origin, *neighbours = np.transpose(in_space)
                sizes = np.linalg.norm(neighbours - origin, axis=1)
            if self.crs.is_projected:
                nominal = nominal * self.crs.linear_units_factor[1]
                distortion = np.abs(sizes / nominal - 1).max() if sizes.all() else 0
                sizes = sizes if distortion > _NOMINAL_SIZE_TOLERANCE else nominal
        elif self.crs is not None:  # A site's own grid.
            sizes = nominal * self.crs.units_factor[1]
        elif not _may_be_degrees(on_map[0], nominal):
            sizes = nominal
        is_real = sizes.all() and np.isfinite(sizes).all()
        return (float(sizes[0]), float(sizes[1])) if is_real else None

    @cached_property
    def _model(self) -> GCPTransformer | RPCTransformer:
        if self._geometry.control_points:
            return GCPTransformer(control_points(self._geometry))
        return RPCTransformer(RPC(**dict(self._geometry.rpcs or {})))


def control_points(geometry: MapGeometry) -> list[GroundControlPoint]:
    """Return a scene's control points as rasterio takes them."""
    return [GroundControlPoint(*point) for point in geometry.control_points]


def of_window(affine: Affine, rows: slice, columns: slice) -> Affine:
    """Return the matrix of a window that has every few of a grid's rows and columns."""
    window = [[columns.step, 0, columns.start], [0, rows.step, rows.start], [0, 0, 1]]
    return Affine(*(np.reshape(tuple(affine), (3, 3)) @ window).ravel()[:6])


def _transformed(affine: Affine, points: Array) -> Array:
    matrix = np.reshape(tuple(affine), (3, 3))
    moved: Array = points @ matrix[:2, :2].T + matrix[:2, 2]
    return moved


def _may_be_degrees(point: Array, pixel_size: Array) -> bool:
    """Without a CRS, only coordinates that cannot be degrees are taken for metres."""
    is_in_range = abs(point[0]) <= _MAX_LONGITUDE and abs(point[1]) <= _MAX_LATITUDE
    return bool(is_in_range or pixel_size.max() < _MAX_PIXEL_IN_DEGREES)
