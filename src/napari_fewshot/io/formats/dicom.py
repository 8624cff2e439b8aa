"""One DICOM file. Of its header, only the spacing and the place reach a result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from napari_fewshot.core.arrays import Array, Index, LazyArray, Mask
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import VolumeGeometry, as_matrix
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.formats import ReadOptions, dicom_codecs
from napari_fewshot.io.formats.dicom_header import Frame, affine_of_frames, slice_distance
from napari_fewshot.io.formats.volumes import with_place

_MILLISECOND = 1e-3
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read(path: Path, options: ReadOptions) -> Image:
    """Read one file, rescaled to the modality's units, with white as its highest value."""
    dataset = pydicom.dcmread(path)
    frames = [Frame(dataset, number) for number in range(int(dataset.get("NumberOfFrames") or 1))]
    if "TotalPixelMatrixRows" in dataset and len(frames) > 1 and not options.as_stored:
        raise FewshotError(
            "it is a whole slide in DICOM's tiles, which is not read. "
            "Export it as a pyramidal OME-TIFF, as QuPath can."
        )
    if "SegmentSequence" in dataset and not options.as_stored:
        raise FewshotError("it is a DICOM segmentation. Export it as NRRD or NIfTI, as Slicer can.")
    array = decode(dataset, as_labels=options.as_labels)
    affine = affine_of_frames(frames)
    stack_axes = [_frame_axis(frames[0], affine)] if len(frames) > 1 else []
    return assemble(path, array, frames[0], stack_axes, affine, as_labels=options.as_labels)


def mask_suffix(image: Image, _path: Path) -> str:
    """Return the suffix of a mask: NIfTI for a series, which keeps its place in the patient."""
    return ".nii.gz" if image.source and image.source.set_name else ".tif"


def decode(dataset: pydicom.Dataset, *, as_labels: bool = False) -> Array:
    """Decode a file's frames in the modality's units. Padding is masked."""
    if "Rows" not in dataset or not any(name in dataset for name in _PIXEL_TAGS):
        raise FewshotError("it holds no pixels. It is cut short, or is a report or a plan.")
    check_plane_size(dataset.Rows, dataset.Columns)
    dicom_codecs.register()
    stored: Array = dataset.pixel_array
    if as_labels or dataset.SamplesPerPixel > 1:
        return stored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)
    if "ModalityLUTSequence" in dataset:
        values = apply_modality_lut(stored, dataset)
    elif stored.ndim == 2:
        values = _rescaled(stored, Frame(dataset))
    else:
        values = np.stack([_rescaled(it, Frame(dataset, n)) for n, it in enumerate(stored)])
    padding = _padding(stored, dataset)
    return values if padding is None else np.ma.masked_array(values, padding)


def assemble(
    path: Path,
    array: Array,
    first: Frame,
    stack_axes: Sequence[Axis],
    affine: Array | None,
    *,
    as_labels: bool = False,
) -> Image:
    """Make an image of decoded frames."""
    if first.get("PhotometricInterpretation") == "MONOCHROME1" and not as_labels:
        array = array.max() - array.astype(np.promote_types(array.dtype, np.uint16))

    def read_masked(index: Index) -> Array:
        return array[index]

    # napari is given plain arrays as they are, and cannot show a masked one.
    pixels: LazyArray = np.asarray(array)
    if np.ma.is_masked(array):
        pixels = FileArray(path, array.shape, array.dtype, read_masked)
    image = Image.from_array(pixels, -1 if array.ndim > len(stack_axes) + 2 else None)
    image = replace(image, axes=(*stack_axes, *image.axes[len(stack_axes) :]))
    if pixel_size := first.pixel_size:
        image = image.with_pixel_size(pixel_size)
    if affine is not None:
        return with_place(image, VolumeGeometry(affine=as_matrix(affine)))
    if directions := first.radiograph_directions:
        return replace(image, directions=(None,) * len(stack_axes) + directions)
    return image


def _frame_axis(first: Frame, affine: Array | None) -> Axis:
    if affine is not None:
        return Axis("z", slice_distance(affine))
    if interval := first.get("FrameTime"):
        return Axis("t", abs(float(interval)) * _MILLISECOND)
    return Axis("z", first.length("SpacingBetweenSlices", "SliceThickness"))


def _rescaled(stored: Array, frame: Frame) -> Array:
    """Apply the slope and the intercept, in the smallest type that is exact."""
    slope = float(frame.get("RescaleSlope") or 1)
    intercept = float(frame.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return stored
    values = stored * slope + intercept
    fits_16_bits = np.abs(values).max() <= np.iinfo(np.int16).max
    is_whole = slope.is_integer() and intercept.is_integer()
    return values.astype(np.int16 if is_whole and fits_16_bits else np.float32)


def _padding(stored: Array, dataset: pydicom.Dataset) -> Mask | None:
    """Find the padding that reaches a frame's edge. Some scanners give air the same value."""
    value = dataset.get("PixelPaddingValue")
    if not isinstance(value, int):
        return None
    from scipy.ndimage import label

    limit = dataset.get("PixelPaddingRangeLimit")
    # The cast mends a negative value that was written as unsigned.
    ends = np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype)
    padding: Mask = (stored >= ends.min()) & (stored <= ends.max())
    for plane in padding.reshape(-1, *padding.shape[-2:]):
        pieces, count = label(plane)
        is_outer = np.zeros(count + 1, bool)
        is_outer[pieces[[0, -1]]] = is_outer[pieces[:, [0, -1]]] = True
        plane &= is_outer[pieces]
    return padding if padding.any() else None
