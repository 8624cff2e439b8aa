"""DICOM. Of its header, only the spacing reaches a result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from napari_fewshot.core.image import Axis, Image
from napari_fewshot.core.limits import check_plane_size

_MILLI = 1e-3  # DICOM's lengths are in millimetres, and its times in milliseconds.


def read(path: Path, as_labels: bool) -> Image:
    """Read one file, rescaled to the modality's units, with white as its highest value."""
    dataset = pydicom.dcmread(path)
    check_plane_size(dataset.Rows, dataset.Columns)
    array = dataset.pixel_array
    has_colours = dataset.SamplesPerPixel > 1
    if dataset.PhotometricInterpretation == "PALETTE COLOR" and not as_labels:
        array = apply_color_lut(array, dataset)
        has_colours = True
    elif not (has_colours or as_labels):
        array = apply_modality_lut(array, dataset)
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            array = array.max() - array.astype(np.promote_types(array.dtype, np.uint16))
    image = Image.from_array(array, -1 if has_colours else None)
    if image.stack_shape:
        image = replace(image, axes=(_frame_axis(dataset), *image.axes[1:]))
    sizes = _measure(dataset, "PixelSpacing", "ImagerPixelSpacing")
    return image.with_pixel_size((sizes[0], sizes[1])) if len(sizes) == 2 else image


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of a DICOM file's mask."""
    return ".tif"


def _frame_axis(dataset: pydicom.Dataset) -> Axis:
    if intervals := _measure(dataset, "FrameTime"):
        return Axis("t", intervals[0])
    distances = _measure(dataset, "SpacingBetweenSlices", "SliceThickness")
    return Axis("z", distances[0] if distances else None)


def _measure(dataset: pydicom.Dataset, *names: str) -> list[float]:
    """Return the first of these attributes that is set, in metres or seconds."""
    places = [dataset]
    # A file of many frames keeps its spacing in a group that they share.
    for group in dataset.get("SharedFunctionalGroupsSequence") or []:
        places += group.get("PixelMeasuresSequence") or []
    for name in names:
        for place in places:
            values = np.abs(np.array(place.get(name) or 0, float, ndmin=1))
            if values.all() and np.isfinite(values).all():
                return [float(value) * _MILLI for value in values]
    return []
