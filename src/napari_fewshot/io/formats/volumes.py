"""What DICOM, NIfTI and NRRD have in common: a matrix from voxels to the patient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_fewshot.core.arrays import Array, Shape
from napari_fewshot.core.geometry import VolumeGeometry
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.core.limits import MIN_SIDE
from napari_fewshot.core.orientation import directions_of

MILLIMETRE = 1e-3
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
"""DICOM counts towards the left and the back, and NIfTI the other way. This converts both ways."""


def with_place(image: Image, geometry: VolumeGeometry) -> Image:
    """Give a volume or a slice a geometry, and the directions that follow from it."""
    affine = np.array(geometry.affine or np.zeros((4, 4)))
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        return replace(image, geometry=replace(geometry, affine=None))
    spatial = directions_of(affine[:3, :3].T)[: spatial_axis_count(image)]
    others = (None,) * (len(image.shape) - len(spatial))
    return replace(image, geometry=geometry, directions=(*others, *spatial[::-1]))


def with_widest_planes(axes: Sequence[Axis], shape: Shape) -> list[Axis]:
    """Rename the axes of a volume whose few slices are stored along its rows or its columns."""
    if len(shape) < 3 or min(shape[-2:]) >= MIN_SIDE:
        return list(axes)
    names: list[AxisName] = ["y", "x"]
    names.insert(int(np.argmin(shape[-3:])), "z")
    renamed = [Axis(name, axis.spacing) for name, axis in zip(names, axes[-3:], strict=True)]
    return [*axes[:-3], *renamed]


def spatial_axis_count(image: Image) -> int:
    """Count the last axes of an image's labels that lie in space: two, or three in a volume."""
    return 3 if len(image.shape) > 2 and image.label_axes[-3].name != "t" else 2


def affine_of(image: Image | None) -> Array | None:
    """Return the matrix from an image's (column, row, slice, 1) to the patient, if it has one."""
    geometry = image.geometry if image else None
    if isinstance(geometry, VolumeGeometry) and geometry.affine:
        return np.array(geometry.affine)
    return None


def without_tilt(affine: Array) -> Array:
    """Stack a tilted gantry's slices straight above the first, as ITK and Slicer read them."""
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    straight = affine.copy()
    straight[:3, 2] = normal * (affine[:3, 2] @ normal) / (normal @ normal)
    return straight


def affine_from_spacing(image: Image | None) -> Array:
    """Make a matrix for an image that has no place, with its spacing in millimetres."""
    affine = np.eye(4)
    for number, axis in enumerate(image.label_axes[::-1][:3] if image else ()):
        if axis.spacing and axis.name != "t":
            affine[number, number] = axis.spacing / MILLIMETRE
    return affine
