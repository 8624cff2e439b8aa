"""NIfTI. Its axes are reversed, from X, Y, Z, T, so that the planes are its slices."""

from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_fewshot.images.axes import Planes, check_plane_size
from napari_fewshot.images.units import in_metres
from napari_fewshot.io.image_file import ImageFile


def read(path: Path, _as_labels: bool) -> ImageFile:
    image: Any = nibabel.load(path, mmap=False)
    check_plane_size(*image.shape[:2])
    array = np.asanyarray(image.dataobj).T
    has_colours = array.dtype.names is not None
    unit = image.header.get_xyzt_units()[0].replace("unknown", "mm")
    size = in_metres(image.header.get_zooms()[1::-1], [unit, unit])
    planes = Planes(
        structured_to_unstructured(array) if has_colours else array,
        -1 if has_colours else None,
        pixel_size=size,
    )
    return ImageFile(
        planes, ".nii.gz" if path.suffix.lower() == ".gz" else ".nii", partial(_write, image)
    )


def _write(source: Any, path: Path, labels: Any) -> None:
    """In a new header, as the old one's free text may name a person."""
    result = type(source)(np.asarray(labels[:]).T, source.affine, dtype=labels.dtype)
    result.set_qform(*source.get_qform(coded=True))
    result.set_sform(*source.get_sform(coded=True))
    result.header.set_zooms(source.header.get_zooms())
    result.header.set_xyzt_units(*source.header.get_xyzt_units())
    result.header.set_intent("label")
    result.to_filename(path)
