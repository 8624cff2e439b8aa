"""NIfTI. Its axes are reversed, from x, y, z, t, so that the planes are its slices."""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.geometry import Matrix, VolumeGeometry, as_matrix
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.volumes import (
    affine_from_spacing,
    affine_of,
    spatial_axis_count,
    with_place,
    with_widest_planes,
    without_tilt,
)
from napari_fewshot.io.units import axis_with_spacing
from napari_fewshot.io.writing import SOFTWARE

_AXIS_NAMES: tuple[AxisName, ...] = ("x", "y", "z", "t", "q", "q", "q")
_TIME_AXIS = _AXIS_NAMES.index("t")
_MILLIMETRES_IN = {"meter": 1e3, "micron": 1e-3}


@dataclass(frozen=True, kw_only=True)
class NiftiGeometry(VolumeGeometry):
    """The parts of a header that place a volume. Its free text may name a person."""

    stored_affine: Matrix
    is_version_2: bool
    qform: tuple[Array | None, int]
    sform: tuple[Array | None, int]
    zooms: tuple[float, ...]
    units: tuple[str, str]


def read(path: Path, _options: ReadOptions) -> Image:
    """Read a whole volume."""
    volume = nibabel.load(path, mmap=False)
    check_plane_size(*volume.shape[:2])
    units = volume.header.get_xyzt_units()
    in_millimetres = np.diag([_MILLIMETRES_IN.get(units[0], 1)] * 3 + [1]) @ volume.affine
    has_place = volume.header["qform_code"] or volume.header["sform_code"]
    geometry = NiftiGeometry(
        affine=as_matrix(in_millimetres) if has_place else None,
        stored_affine=as_matrix(volume.affine),
        is_version_2=isinstance(volume, nibabel.Nifti2Image),
        qform=volume.get_qform(coded=True),
        sform=volume.get_sform(coded=True),
        zooms=tuple(map(float, volume.header.get_zooms())),
        units=units,
    )
    length_unit = units[0].replace("unknown", "mm")
    axes = [
        axis_with_spacing(name, zoom, length_unit if name in "xyz" else units[1])
        for name, zoom in zip(_AXIS_NAMES, geometry.zooms, strict=False)
    ]
    axes.reverse()
    array = np.asanyarray(volume.dataobj).T
    axes = with_widest_planes(axes, array.shape)
    if array.dtype.names is None:
        return with_place(Image((array,), tuple(axes)), geometry)
    colours = structured_to_unstructured(array)[..., :3]
    return with_place(Image((colours,), (*axes, Axis("c")), is_rgb=True), geometry)


def mask_suffix(_image: Image, path: Path) -> str:
    """Return the suffix of a volume's mask, which is compressed if the volume is."""
    return ".nii.gz" if path.suffix.lower() == ".gz" else ".nii"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write labels in a volume's place, or else with any image's spacing."""
    array = np.asarray(labels[:]).T
    geometry = image.geometry if image else None
    if isinstance(geometry, NiftiGeometry):
        kind = nibabel.Nifti2Image if geometry.is_version_2 else nibabel.Nifti1Image
        volume = kind(array, np.array(geometry.stored_affine), dtype=array.dtype)
        volume.set_qform(*geometry.qform)
        volume.set_sform(*geometry.sform)
        volume.header.set_zooms(geometry.zooms)
        volume.header.set_xyzt_units(*geometry.units)
    else:
        volume = _from_another_format(array, image)
    volume.header.set_intent("label", name=SOFTWARE)
    volume.to_filename(path)


def _from_another_format(array: Array, image: Image | None) -> nibabel.Nifti1Image:
    """Make a volume with an image's place or spacing. NIfTI has time only on its fourth axis."""
    axes = list(image.label_axes[::-1]) if image else []
    affine = affine_of(image)
    if image and affine is not None:
        if spatial_axis_count(image) == 2:
            array = np.expand_dims(array, 2)
            axes.insert(2, Axis("z"))
        volume = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
        volume.set_qform(without_tilt(affine), "scanner")  # A qform cannot hold a shear.
        volume.set_sform(affine, "scanner")
    else:
        volume = nibabel.Nifti1Image(array, affine_from_spacing(image), dtype=array.dtype)
    time_unit = "unknown"
    if len(axes) > _TIME_AXIS and axes[_TIME_AXIS].name == "t" and axes[_TIME_AXIS].spacing:
        zooms = list(volume.header.get_zooms())
        zooms[_TIME_AXIS] = axes[_TIME_AXIS].spacing
        volume.header.set_zooms(zooms)
        time_unit = "sec"
    volume.header.set_xyzt_units("mm" if image and image.pixel_size else "unknown", time_unit)
    return volume
