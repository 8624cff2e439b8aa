"""Reading napari's layers. A layer is known by its `unique_id`: names change, and proxies hide identity."""

from collections.abc import Sequence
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


def likeliest_image(labels: Any, layers: Sequence[Any]) -> Any | None:
    """The image that `labels` belongs to: of its shape; then named like it; then visible; then just below it."""
    positions = {layer.unique_id: position for position, layer in enumerate(layers)}

    def likelihood(image: Any) -> tuple[int, ...]:
        below_by = positions[labels.unique_id] - positions[image.unique_id]
        rest = labels.name.removeprefix(image.name)
        is_named_after = rest != labels.name and not rest[:1].isalnum()
        name_length = len(image.name) if is_named_after else 0
        return shape_of(image) == shape_of(labels), name_length, image.visible, below_by > 0, -abs(below_by)

    return max((layer for layer in layers if isinstance(layer, Image)), key=likelihood, default=None)
