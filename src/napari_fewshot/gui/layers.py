"""Read napari's layers. A layer is known by its `unique_id`, as its name can change."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer, Shapes

from napari_fewshot.core.arrays import Array, Index, LazyArray, Shape, concatenate
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.core.region import load
from napari_fewshot.gui.layer_files import file_of, with_file
from napari_fewshot.io.units import axis_with_spacing

# Keys of a layer's metadata.
RESULT_MARK = "napari-fewshot result"
CLASS_NAMES = "napari-fewshot class names"
OUTLINES = "napari-fewshot outlines"
"""The `LabelledImage` that a file of polygons gave, for what the layer's data cannot hold."""


class _ChannelStack:
    """The layers of one image, as one array with a last axis of channels."""

    def __init__(self, arrays: Sequence[LazyArray], shape: Shape) -> None:
        self._arrays = arrays
        self._ndim = len(shape)
        channels = [array.shape[-1] if len(array.shape) > len(shape) else 1 for array in arrays]
        self.shape = (*shape, sum(channels))
        self.dtype = np.result_type(*(array.dtype for array in arrays))

    def __getitem__(self, index: Index) -> Array:
        parts = []
        for array in self._arrays:
            part = load(array, index[:-1])
            parts.append(part if len(array.shape) > self._ndim else part[..., None])
        return concatenate(parts, axis=-1)[..., index[-1]]


def channel_groups(viewer: Viewer) -> list[list[ImageLayer]]:
    """List each image as its layers. One blended additively onto its like is a channel of it."""
    groups: list[list[ImageLayer]] = []
    for layer in viewer.layers:
        if isinstance(layer, ImageLayer) and RESULT_MARK not in layer.metadata:
            if groups and _is_channel_of(groups[-1][0], layer):
                groups[-1].append(layer)
            else:
                groups.append([layer])
    return groups


def image_layers(viewer: Viewer) -> list[ImageLayer]:
    """List each image's first layer, which stands for all of its channels."""
    return [group[0] for group in channel_groups(viewer)]


def is_painted_on(layer: Layer | None) -> bool:
    """Tell a labels layer from shapes, and from a mask that was opened as an image."""
    return isinstance(layer, Labels)


def is_same(first: Layer | None, second: Layer | None) -> bool:
    """Tell whether two are one layer. napari's proxies hide that from `is`."""
    return first is not None and second is not None and first.unique_id == second.unique_id


def full_resolution(layer: Layer) -> LazyArray:
    """Return a layer's data or, of a pyramid, its finest level."""
    data: LazyArray = layer.data[0] if layer.multiscale else layer.data
    return data


def shape_of(layer: Layer) -> Shape:
    """Return a layer's shape without its RGB axis."""
    return tuple(full_resolution(layer).shape[: layer.ndim])


def shown_axes(layer: Layer, viewer: Viewer) -> tuple[int, int]:
    """Return the two axes of a layer that make the planes which the viewer shows."""
    missing = viewer.dims.ndim - layer.ndim
    own_axes = [axis - missing for axis in viewer.dims.order if axis >= missing]
    first, second = sorted(own_axes[-2:])
    return first, second


def image_of(layers: Sequence[ImageLayer], viewer: Viewer) -> Image:
    """Make an image of one group of channels, cut into the planes that the viewer shows."""
    first = layers[0]
    arrays = []
    for layer in layers:
        data = full_resolution(layer)
        has_alpha = layer.rgb and data.shape[-1] == 4
        arrays.append(data[..., :3] if has_alpha else data)
    array = arrays[0] if len(arrays) == 1 else _ChannelStack(arrays, shape_of(first))
    has_channels = len(arrays) > 1 or first.rgb
    try:
        image = Image.from_array(array, -1 if has_channels else None, shown_axes(first, viewer))
    except FewshotError as error:
        raise FewshotError(f"Layer '{first.name}': {error}") from error
    axes = with_spacing(image.label_axes, first.scale, first.units)
    is_rgb = len(layers) == 1 and first.rgb
    image = replace(image, axes=axes + image.axes[len(axes) :], is_rgb=is_rgb)
    return with_file(image, file_of(first))


def with_spacing(
    axes: Sequence[Axis], scale: Sequence[float], units: Sequence[object]
) -> tuple[Axis, ...]:
    """Give axes a layer's scale. A stack axis in metres is z, and one in seconds is t."""
    named = []
    for axis, step, unit in zip(axes, scale, units, strict=True):
        names: tuple[AxisName, ...] = ("z", "t") if axis.name == "q" else (axis.name,)
        candidates = (axis_with_spacing(name, float(step), unit) for name in names)
        named.append(next((candidate for candidate in candidates if candidate.spacing), axis))
    return tuple(named)


def pixel_area_of(layer: Layer, axes: tuple[int, int]) -> tuple[float, str]:
    """Return the area of a pixel and its unit, through the layer's whole transform."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    steps = np.eye(layer.ndim)
    sides = np.array([layer.data_to_world(steps[axis]) - origin for axis in axes])
    area = float(np.sqrt(np.linalg.det(sides @ sides.T)))
    first, second = (str(layer.units[axis]) for axis in axes)
    unit = f"{first}\N{SUPERSCRIPT TWO}" if first == second else f"{first}\N{MIDDLE DOT}{second}"
    return area, unit


def placement_of(layer: Layer) -> dict[str, object]:
    """Return what a new layer needs to lie exactly on this one."""
    return {
        "scale": np.array(layer.scale),
        "translate": np.array(layer.translate),
        "rotate": np.array(layer.rotate),
        "shear": np.array(layer.shear),
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def fits(labels: Layer, image: ImageLayer) -> bool:
    """Tell whether a layer has the shape to be an image's labels, or a place on it."""
    if isinstance(labels, Shapes):
        return bool(labels.ndim == image.ndim)
    if shape_of(labels) == shape_of(image):
        return True
    mask_file = None if RESULT_MARK in labels.metadata else file_of(labels)
    image_file = file_of(image)
    if mask_file is None or image_file is None:
        return False
    have_places = bool(mask_file.header.directions and image_file.header.directions)
    return have_places or len(image_file.header.shapes) > 1


def evidence(labels: Layer, image: ImageLayer) -> tuple[bool, int]:
    """Rate labels as an image's: whether they fit, and how much of its name theirs starts with."""
    name = re.sub(r" \[\d+\]$", "", image.name)  # napari numbers a name that is taken.
    rest = labels.name.removeprefix(name)
    is_named_after = rest != labels.name and not rest[:1].isalnum()
    return fits(labels, image), len(name) if is_named_after else 0


def likeliest_image(labels: Layer, viewer: Viewer) -> ImageLayer | None:
    """Guess the labels' image: by the evidence, then a visible one, then the nearest below."""
    positions = {layer.unique_id: position for position, layer in enumerate(viewer.layers)}

    def likelihood(image: ImageLayer) -> tuple[int, ...]:
        below_by = positions[labels.unique_id] - positions[image.unique_id]
        return *evidence(labels, image), image.visible, below_by > 0, -abs(below_by)

    others = (image for image in image_layers(viewer) if not is_same(image, labels))
    return max(others, key=likelihood, default=None)


def image_in_sight(labels: Layer, viewer: Viewer) -> ImageLayer | None:
    """Return the one image that shows under some labels, which a stroke is meant for."""
    under = [
        image
        for image in image_layers(viewer)
        if image.visible
        and shape_of(labels) == shape_of(image)
        and np.allclose(image.translate, labels.translate)
    ]
    if not under or viewer.canvas.grid.enabled:
        return None
    top = under[-1]
    hides_the_rest = top.opacity == 1 and str(top.blending) not in ("additive", "minimum")
    return top if hides_the_rest else None


def _is_channel_of(first: ImageLayer, layer: ImageLayer) -> bool:
    if str(layer.blending) != "additive" or shape_of(layer) != shape_of(first):
        return False
    # Some readers make every channel additive. There, the next image starts where colours repeat.
    if str(first.blending) == "additive" and layer.colormap.name == first.colormap.name:
        return False
    return np.allclose(layer.translate, first.translate) and np.allclose(layer.scale, first.scale)
