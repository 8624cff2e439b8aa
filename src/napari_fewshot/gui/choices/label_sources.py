"""The layers that can be a reference's labels: labels, shapes, and masks that napari opened as images."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Shapes
from PIL import Image as Picture

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.files import source_of
from napari_fewshot.gui.layers import RESULT_MARK, full_resolution, shape_of
from napari_fewshot.images.labels import undo_ringing, without_colour


def label_sources(viewer: Any) -> list[Any]:
    return [
        layer for layer in viewer.layers if isinstance(layer, Labels | Shapes) or _is_mask(layer)
    ]


def has_labels(layer: Any) -> bool:
    """Lazy labels are not read here; the run says if they are empty."""
    if isinstance(layer, Shapes):
        return bool(layer.nshapes)
    return not isinstance(data := full_resolution(layer), np.ndarray) or bool(data.any())


def snapshot(layer: Any, image: Any) -> Any:
    """The labels as an array over `image`. A copy, as the user may go on painting while the job reads."""
    if isinstance(layer, Shapes):
        outlines = [
            np.array([image.world_to_data(layer.data_to_world(at)) for at in each])
            for each in layer.data
        ]
        return Shapes(outlines, shape_type=layer.shape_type).to_labels(shape_of(image)) > 0
    data = full_resolution(layer)
    try:
        if isinstance(layer, Image) and str(source_of(layer)).lower().endswith((".jpg", ".jpeg")):
            return undo_ringing(np.asarray(Picture.fromarray(np.asarray(data)).convert("L")))
        if isinstance(layer, Image) and layer.rgb:
            return without_colour(np.asarray(data))
    except FewshotError as error:
        raise FewshotError(f"Layer '{layer.name}': {error}") from error
    return data.copy() if isinstance(data, np.ndarray) else data


def _is_mask(layer: Any) -> bool:
    """Judged from a few rows: they have a background of 0, and neighbours are nearly always equal."""
    if not isinstance(layer, Image) or RESULT_MARK in layer.metadata:
        return False
    if not isinstance(data := full_resolution(layer), np.ndarray):
        return False
    outer = shape_of(layer)[:-1]
    rows = data[np.unravel_index(np.linspace(0, np.prod(outer) - 1, 24).astype(int), outer)]
    return bool(
        rows.shape[1] > 1 and rows.min() == 0 and (rows[:, 1:] == rows[:, :-1]).mean() > 0.85
    )
