"""NIfTI. Its axes are reversed, from x, y, z, t, so that the planes are its slices."""

from dataclasses import dataclass, replace
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.image import Axis, AxisName, Geometry, Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.units import axis_with_spacing

_AXIS_NAMES: tuple[AxisName, ...] = ("x", "y", "z", "t", "q", "q", "q")
_TIME_AXIS = _AXIS_NAMES.index("t")
_MILLIMETRE = 1e-3


@dataclass(frozen=True, kw_only=True)
class NiftiGeometry(Geometry):
    """The parts of a header that place a volume. Its free text may name a person."""

    is_version_2: bool
    qform: tuple[Array | None, int]
    sform: tuple[Array | None, int]
    zooms: tuple[float, ...]
    units: tuple[str, str]


def read(path: Path, _as_labels: bool) -> Image:
    """Read a whole volume."""
    volume = nibabel.load(path, mmap=False)
    check_plane_size(*volume.shape[:2])
    geometry = NiftiGeometry(
        affine=tuple(map(tuple, volume.affine.tolist())),
        is_version_2=isinstance(volume, nibabel.Nifti2Image),
        qform=volume.get_qform(coded=True),
        sform=volume.get_sform(coded=True),
        zooms=tuple(map(float, volume.header.get_zooms())),
        units=volume.header.get_xyzt_units(),
    )
    length_unit = geometry.units[0].replace("unknown", "mm")
    axes = [
        axis_with_spacing(name, zoom, length_unit if name in "xyz" else geometry.units[1])
        for name, zoom in zip(_AXIS_NAMES, geometry.zooms, strict=False)
    ]
    axes.reverse()
    array = np.asanyarray(volume.dataobj).T
    if array.dtype.names is None:
        return Image((array,), tuple(axes), geometry=geometry)
    image = Image.from_array(structured_to_unstructured(array), -1)
    return replace(image, axes=(*axes, Axis("c")), geometry=geometry)


def mask_suffix(_image: Image, path: Path) -> str:
    """Return the suffix of a volume's mask, which is compressed if the volume is."""
    return ".nii.gz" if path.suffix.lower() == ".gz" else ".nii"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write labels in a volume's place, or else with any image's spacing."""
    array = np.asarray(labels[:]).T
    geometry = image.geometry if image else None
    if isinstance(geometry, NiftiGeometry):
        kind = nibabel.Nifti2Image if geometry.is_version_2 else nibabel.Nifti1Image
        volume = kind(array, np.array(geometry.affine), dtype=array.dtype)
        volume.set_qform(*geometry.qform)
        volume.set_sform(*geometry.sform)
        volume.header.set_zooms(geometry.zooms)
        volume.header.set_xyzt_units(*geometry.units)
    else:
        volume = _with_spacing(array, image)
    volume.header.set_intent("label")
    volume.to_filename(path)


def _with_spacing(array: Array, image: Image | None) -> nibabel.Nifti1Image:
    """Make a volume with an image's spacing. NIfTI has time only on its fourth axis."""
    axes = image.label_axes[::-1] if image else ()
    affine = np.eye(4)
    for number, axis in enumerate(axes[:_TIME_AXIS]):
        if axis.spacing and axis.name != "t":
            affine[number, number] = axis.spacing / _MILLIMETRE
    volume = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
    time_unit = "unknown"
    if len(axes) > _TIME_AXIS and axes[_TIME_AXIS].name == "t" and axes[_TIME_AXIS].spacing:
        zooms = list(volume.header.get_zooms())
        zooms[_TIME_AXIS] = axes[_TIME_AXIS].spacing
        volume.header.set_zooms(zooms)
        time_unit = "sec"
    volume.header.set_xyzt_units("mm" if image and image.pixel_size else "unknown", time_unit)
    return volume
