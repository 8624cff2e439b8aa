"""Where an image lies in the world. Formats extend these with what their results must repeat."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_fewshot.core.arrays import Array

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Anything that a file says about its image's place."""


@dataclass(frozen=True, kw_only=True)
class VolumeGeometry(Geometry):
    """A volume's or a slice's place in the patient."""

    affine: Matrix | None
    """From a voxel's (column, row, slice, 1) to millimetres right, anterior and superior."""


@dataclass(frozen=True, kw_only=True)
class SegmentationGeometry(VolumeGeometry):
    """The place of a Slicer segmentation, which is cropped to its segments, and their names."""

    class_names: Mapping[int, str]


@dataclass(frozen=True, kw_only=True)
class StageGeometry(Geometry):
    """A microscope image's step and first corner, on each axis of its labels."""

    scale: tuple[float, ...]
    translation: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class MapGeometry(Geometry):
    """A scene's place on the map, and whether it may have pixels without data."""

    affine: Matrix | None
    """From (column, row, 1), counted from the scene's corner, to the map's coordinates."""
    crs: str | None
    """The coordinate reference system of the matrix or of the control points, as WKT."""
    control_points: tuple[tuple[float, ...], ...] = ()
    """Each is (row, column, x, y, z)."""
    rpcs: Mapping[str, Any] | None = None
    """The rational polynomial coefficients of a scene that is not orthorectified."""
    has_gaps: bool = False


def as_matrix(array: Array) -> Matrix:
    """Freeze a two-dimensional array."""
    return tuple(map(tuple, np.asarray(array, float).tolist()))
