"""DICOM. Of its header, only the pixel size reaches a result."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from napari_fewshot.images.axes import Planes, check_plane_size
from napari_fewshot.images.units import in_metres
from napari_fewshot.io.image_file import ImageFile
from napari_fewshot.io.writing import save_tiff


def read(path: Path, as_labels: bool) -> ImageFile:
    dataset = pydicom.dcmread(path)
    check_plane_size(dataset.Rows, dataset.Columns)
    array, colours = dataset.pixel_array, dataset.PhotometricInterpretation
    has_colours = dataset.SamplesPerPixel > 1
    if colours == "PALETTE COLOR" and not as_labels:
        array, has_colours = apply_color_lut(array, dataset), True
    elif not (has_colours or as_labels):
        array = apply_modality_lut(array, dataset)
        if colours == "MONOCHROME1":
            array = array.max() - array.astype(np.promote_types(array.dtype, np.uint16))
    size = in_metres(_spacing(dataset), ["mm", "mm"])
    planes = Planes(array, -1 if has_colours else None, pixel_size=size)
    geometry: dict[str, Any] = {"imagej": True, "metadata": {"axes": "ZYX"[-len(planes.shape) :]}}
    if size:
        geometry["resolution"], geometry["metadata"]["unit"] = (
            (1e-3 / size[1], 1e-3 / size[0]),
            "mm",
        )
    return ImageFile(planes, ".tif", partial(save_tiff, **geometry))


def _spacing(dataset: Any) -> Any:
    """A file of many frames keeps it in a group that they share."""
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    places = [
        dataset,
        *(measures for group in shared for measures in group.get("PixelMeasuresSequence") or []),
    ]
    found = (place.get(name) for name in ("PixelSpacing", "ImagerPixelSpacing") for place in places)
    return next(filter(None, found), ())
