"""Reading napari's layers. A layer is known by its `unique_id`: names change, and proxies hide identity."""

import re
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from napari_fewshot.errors import FewshotError
from napari_fewshot.images.axes import Planes

RESULT_MARK = "napari-fewshot result"


def image_layers(viewer: Any) -> list[Any]:
    return [layer for layer in viewer.layers if isinstance(layer, Image)]


def labels_layers(viewer: Any) -> list[Any]:
    return [layer for layer in viewer.layers if isinstance(layer, Labels)]


def full_resolution(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def shape_of(layer: Any) -> tuple[int, ...]:
    """Without the RGB axis."""
    return tuple(full_resolution(layer).shape[: layer.ndim])


def planes_of(layer: Any, viewer: Any) -> Planes:
    """An image layer's data, cut into the planes that the viewer shows."""
    own_axes = [axis - (viewer.dims.ndim - layer.ndim) for axis in viewer.dims.order]
    first, second = sorted([axis for axis in own_axes if axis >= 0][-2:])
    data = full_resolution(layer)
    if layer.rgb and data.shape[-1] == 4:
        data = data[..., :3]
    try:
        return Planes(data, -1 if layer.rgb else None, (first, second))
    except FewshotError as error:
        raise FewshotError(f"Layer '{layer.name}': {error}") from error


def placement_of(layer: Any) -> dict[str, Any]:
    """What a new layer needs to lie exactly on this one."""
    arrays = {name: np.array(getattr(layer, name)) for name in ("scale", "translate", "rotate", "shear")}
    return arrays | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def evidence(labels: Any, image: Any) -> tuple[bool, int]:
    """Why `labels` might belong to `image`: they have its shape, and their name starts with this much of its."""
    name = re.sub(r" \[\d+\]$", "", image.name)  # napari numbers a name that is taken.
    rest = labels.name.removeprefix(name)
    is_named_after = rest != labels.name and not rest[:1].isalnum()
    return shape_of(image) == shape_of(labels), len(name) if is_named_after else 0


def likeliest_image(labels: Any, viewer: Any) -> Any | None:
    """By the evidence; then a visible one; then the nearest below the labels."""
    positions = {layer.unique_id: position for position, layer in enumerate(viewer.layers)}

    def likelihood(image: Any) -> tuple[int, ...]:
        below_by = positions[labels.unique_id] - positions[image.unique_id]
        return *evidence(labels, image), image.visible, below_by > 0, -abs(below_by)

    return max(image_layers(viewer), key=likelihood, default=None)


def image_in_sight(labels: Any, viewer: Any) -> Any | None:
    """The one image that shows under `labels`, which is the one that a stroke is meant for."""
    under = [
        image
        for image in image_layers(viewer)
        if image.visible and shape_of(image) == shape_of(labels) and np.allclose(image.translate, labels.translate)
    ]
    hides_the_rest = under and under[-1].opacity == 1 and str(under[-1].blending) not in ("additive", "minimum")
    return under[-1] if hides_the_rest and not viewer.canvas.grid.enabled else None
