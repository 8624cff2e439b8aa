"""The layers that can be a reference's labels: labels, shapes, and masks opened as images."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer, Shapes

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.gui.choices.label_files import mask_file_of, prepare_reading
from napari_fewshot.gui.layer_files import LayerFile, file_of
from napari_fewshot.gui.layers import OUTLINES, RESULT_MARK, full_resolution, shape_of
from napari_fewshot.io.colours import colours_to_labels
from napari_fewshot.io.labels.recognising import looks_like_mask
from napari_fewshot.io.reading import open_source
from napari_fewshot.session.training_set import Given

_judged_files: WeakKeyDictionary[LayerFile, bool] = WeakKeyDictionary()


def label_sources(viewer: Viewer) -> list[Layer]:
    """List the layers that could hold labels."""
    return [layer for layer in viewer.layers if _holds_labels(layer)]


def has_labels(layer: Layer) -> bool:
    """Tell whether anything is painted. Lazy labels are not read, and count as painted."""
    if isinstance(layer, Shapes):
        return bool(layer.nshapes)
    data = full_resolution(layer)
    return not isinstance(data, np.ndarray) or bool(data.any())


def is_partial(labels: Layer, image: ImageLayer) -> bool:
    """Tell labels that may leave some of their image unknown, by what their file was."""
    if OUTLINES in labels.metadata:
        return type(labels.metadata[OUTLINES].labels) is not np.ndarray
    return not isinstance(labels, Shapes) and shape_of(labels) != shape_of(image)


def snapshot(layer: Layer, under: ImageLayer, image: Image, *, is_literal: bool = False) -> Given:
    """Copy an image's labels, as the user may paint on while a job reads."""
    if isinstance(layer, Shapes):
        outlines = [
            np.array([under.world_to_data(layer.data_to_world(corner)) for corner in shape])
            for shape in layer.data
        ]
        shapes = Shapes(outlines, shape_type=layer.shape_type)
        return LabelledImage(image, shapes.to_labels(shape_of(under)) > 0)
    data = full_resolution(layer)
    if isinstance(data, np.ndarray):
        data = data.copy()
    if OUTLINES in layer.metadata:
        return _with_outlines(layer.metadata[OUTLINES], data, image, is_literal)
    if mask_file_of(layer):
        return prepare_reading(layer, data, under, image, is_literal=is_literal)
    if isinstance(layer, ImageLayer) and layer.rgb:
        try:
            return LabelledImage(image, colours_to_labels(np.asarray(data)))
        except FewshotError as error:
            raise FewshotError(f"Layer '{layer.name}': {error}") from error
    return LabelledImage(image, data)


def _with_outlines(
    read: LabelledImage, data: LazyArray, image: Image, is_literal: bool
) -> LabelledImage:
    """Keep what a file of polygons left unknown, but for where the user has painted since."""
    if not isinstance(data, np.ndarray):
        return replace(read, image=image)
    if is_literal:
        return LabelledImage(image, data, read.class_names)
    if isinstance(read.labels, np.ma.MaskedArray) and read.labels.shape == data.shape:
        data = np.ma.masked_array(data, np.ma.getmaskarray(read.labels) & (data == 0))
    return replace(read, image=image, labels=data)


def _holds_labels(layer: Layer) -> bool:
    if RESULT_MARK in layer.metadata:
        return isinstance(layer, Labels)
    return isinstance(layer, Labels | Shapes) or (isinstance(layer, ImageLayer) and _is_mask(layer))


def _is_mask(layer: ImageLayer) -> bool:
    """Of lazy layers, only those of our own reader are looked at, and once."""
    data = full_resolution(layer)
    try:
        if isinstance(data, np.ndarray):
            return looks_like_mask(Image.from_array(data, -1 if layer.rgb else None))
        file = file_of(layer)
        if file is None or file.blank().channels not in (1, 3):
            return False
        if file not in _judged_files:
            _judged_files[file] = looks_like_mask(open_source(file.source))
        return _judged_files[file]
    except FewshotError:  # It is too small to be an image, or its file has gone.
        return False
