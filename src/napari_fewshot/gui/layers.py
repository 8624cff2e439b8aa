"""Reading napari's layers. A layer is known by its `unique_id`: names change, and proxies hide identity."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Shapes

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.axes import Channels, Planes
from napari_fewshot.images.units import in_metres

RESULT_MARK = "napari-fewshot result"


def channel_groups(viewer: Any) -> list[list[Any]]:
    """Each image, as its layers. One that is blended additively onto its like is a channel, as napari splits them."""
    groups: list[list[Any]] = []
    for layer in viewer.layers:
        if isinstance(layer, Image) and RESULT_MARK not in layer.metadata:
            if groups and _is_channel_of(groups[-1][0], layer):
                groups[-1].append(layer)
            else:
                groups.append([layer])
    return groups


def _is_channel_of(first: Any, layer: Any) -> bool:
    if str(layer.blending) != "additive" or shape_of(layer) != shape_of(first):
        return False
    # Some readers make every channel additive. There, the next image starts where the colours repeat.
    starts_again = str(first.blending) == "additive" and layer.colormap.name == first.colormap.name
    return (
        not starts_again
        and np.allclose(layer.translate, first.translate)
        and np.allclose(layer.scale, first.scale)
    )


def channels_of(image: Any, viewer: Any) -> list[Any]:
    return next(
        (group for group in channel_groups(viewer) if group[0].unique_id == image.unique_id),
        [image],
    )


def image_layers(viewer: Any) -> list[Any]:
    """Each image's first layer, which stands for all of its channels."""
    return [group[0] for group in channel_groups(viewer)]


def is_painted_on(layer: Any) -> bool:
    return isinstance(layer, Labels)


def full_resolution(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def shape_of(layer: Any) -> tuple[int, ...]:
    """Without the RGB axis."""
    return tuple(full_resolution(layer).shape[: layer.ndim])


def planes_of(layers: Sequence[Any], viewer: Any) -> Planes:
    """The data of one image's layers, cut into the planes that the viewer shows."""
    own_axes = [axis - (viewer.dims.ndim - layers[0].ndim) for axis in viewer.dims.order]
    first, second = sorted([axis for axis in own_axes if axis >= 0][-2:])
    size = in_metres(
        [layers[0].scale[axis] for axis in (first, second)],
        [layers[0].units[a] for a in (first, second)],
    )
    parts = []
    for layer in layers:
        data = full_resolution(layer)
        if layer.rgb and data.shape[-1] == 4:
            data = data[..., :3]
        try:
            parts.append(Planes(data, -1 if layer.rgb else None, (first, second), size))
        except FewshotError as error:
            raise FewshotError(f"Layer '{layer.name}': {error}") from error
    return parts[0] if len(parts) == 1 else Planes(Channels(parts), -1, (first, second), size)


def pixel_area_of(image: Any, axes: tuple[int, int]) -> tuple[float, str]:
    """With its unit, through the layer's whole transform."""
    origin, *steps = (
        np.array(image.data_to_world(at)) for at in (np.zeros(image.ndim), *np.eye(image.ndim))
    )
    sides = np.array([steps[axis] - origin for axis in axes])
    first, second = (str(image.units[axis]) for axis in axes)
    unit = f"{first}\N{SUPERSCRIPT TWO}" if first == second else f"{first}\N{MIDDLE DOT}{second}"
    return float(np.sqrt(np.linalg.det(sides @ sides.T))), unit


def placement_of(layer: Any) -> dict[str, Any]:
    """What a new layer needs to lie exactly on this one."""
    arrays = {
        name: np.array(getattr(layer, name)) for name in ("scale", "translate", "rotate", "shear")
    }
    return arrays | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def fits(labels: Any, image: Any) -> bool:
    return bool(
        labels.ndim == image.ndim
        if isinstance(labels, Shapes)
        else shape_of(labels) == shape_of(image)
    )


def evidence(labels: Any, image: Any) -> tuple[bool, int]:
    """Why `labels` might belong to `image`: they have its shape, and their name starts with this much of its."""
    name = re.sub(r" \[\d+\]$", "", image.name)  # napari numbers a name that is taken.
    rest = labels.name.removeprefix(name)
    is_named_after = rest != labels.name and not rest[:1].isalnum()
    return fits(labels, image), len(name) if is_named_after else 0


def likeliest_image(labels: Any, viewer: Any) -> Any | None:
    """By the evidence; then a visible one; then the nearest below the labels."""
    positions = {layer.unique_id: position for position, layer in enumerate(viewer.layers)}

    def likelihood(image: Any) -> tuple[int, ...]:
        below_by = positions[labels.unique_id] - positions[image.unique_id]
        return *evidence(labels, image), image.visible, below_by > 0, -abs(below_by)

    others = (image for image in image_layers(viewer) if image.unique_id != labels.unique_id)
    return max(others, key=likelihood, default=None)


def image_in_sight(labels: Any, viewer: Any) -> Any | None:
    """The one image that shows under `labels`, which is the one that a stroke is meant for."""
    under = [
        image
        for image in image_layers(viewer)
        if image.visible and fits(labels, image) and np.allclose(image.translate, labels.translate)
    ]
    hides_the_rest = (
        under and under[-1].opacity == 1 and str(under[-1].blending) not in ("additive", "minimum")
    )
    return under[-1] if hides_the_rest and not viewer.canvas.grid.enabled else None
