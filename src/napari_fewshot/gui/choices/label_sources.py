"""The layers that can be a reference's labels: labels, shapes, and masks opened as images."""

import numpy as np
import PIL.Image
from napari import Viewer
from napari.layers import Image, Labels, Layer, Shapes

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.layers import RESULT_MARK, full_resolution, shape_of, source_of
from napari_fewshot.io.colours import colours_to_labels, jpeg_to_mask
from napari_fewshot.io.formats import named_suffix

_SAMPLED_ROWS = 24
_MIN_SHARE_OF_EQUAL_NEIGHBOURS = 0.85


def label_sources(viewer: Viewer) -> list[Layer]:
    """List the layers that could hold labels."""
    return [layer for layer in viewer.layers if _holds_labels(layer)]


def has_labels(layer: Layer) -> bool:
    """Tell whether anything is painted. Lazy labels are not read, and count as painted."""
    if isinstance(layer, Shapes):
        return bool(layer.nshapes)
    data = full_resolution(layer)
    return not isinstance(data, np.ndarray) or bool(data.any())


def snapshot(layer: Layer, image: Image) -> LazyArray:
    """Copy the labels as an array over `image`, as the user may paint on while a job reads."""
    if isinstance(layer, Shapes):
        outlines = [
            np.array([image.world_to_data(layer.data_to_world(corner)) for corner in shape])
            for shape in layer.data
        ]
        mask: LazyArray = (
            Shapes(outlines, shape_type=layer.shape_type).to_labels(shape_of(image)) > 0
        )
        return mask
    data = full_resolution(layer)
    source = source_of(layer)
    try:
        if isinstance(layer, Image) and source and named_suffix(source) in (".jpg", ".jpeg"):
            return jpeg_to_mask(np.asarray(PIL.Image.fromarray(np.asarray(data)).convert("L")))
        if isinstance(layer, Image) and layer.rgb:
            return colours_to_labels(np.asarray(data))
    except FewshotError as error:
        raise FewshotError(f"Layer '{layer.name}': {error}") from error
    return data.copy() if isinstance(data, np.ndarray) else data


def _holds_labels(layer: Layer) -> bool:
    if RESULT_MARK in layer.metadata:
        return isinstance(layer, Labels)
    return isinstance(layer, Labels | Shapes) or (isinstance(layer, Image) and _is_mask(layer))


def _is_mask(layer: Image) -> bool:
    """Judge from a few rows: a mask has a background of 0, and its neighbours are mostly equal."""
    data = full_resolution(layer)
    if not isinstance(data, np.ndarray):
        return False
    outer_shape = shape_of(layer)[:-1]
    numbers = np.linspace(0, np.prod(outer_shape) - 1, _SAMPLED_ROWS).astype(int)
    rows = data[np.unravel_index(numbers, outer_shape)]
    if rows.shape[1] < 2 or rows.min() != 0:
        return False
    return bool((rows[:, 1:] == rows[:, :-1]).mean() > _MIN_SHARE_OF_EQUAL_NEIGHBOURS)
