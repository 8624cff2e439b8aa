"""Take a layer's spacing for measuring, and make the data of a layer of numbered objects."""

import math
from uuid import uuid4

import numpy as np
from napari.layers import Layer

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.gui.layer_files import file_of
from napari_fewshot.gui.layers import pixel_area_of, with_spacing
from napari_fewshot.objects.layout import Layout
from napari_fewshot.objects.numbering import Numbering

_MAX_UNPACKED_VOXELS = 64_000_000
"""A larger stack of numbers stays compressed, and its planes are unpacked as they are shown."""


def layout_of(image: Image, layer: Layer | None, *, is_time: bool) -> Layout:
    """Return an image's layout, by the present scale and units of its layer if it has one.

    With `is_time`, the first stack axis is time, unless another is known to be.
    """
    if layer is None:
        return Layout.of(_with_time(image, image.label_axes, is_time=is_time))
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    sides = np.array([layer.data_to_world(step) - origin for step in np.eye(layer.ndim)])
    lengths = np.linalg.norm(sides, axis=1)
    axes = list(with_spacing(image.label_axes, lengths.tolist(), layer.units))
    if file := file_of(layer):  # A layer knows of time only if the file gives its step.
        for index, axis in enumerate(file.blank().label_axes[: len(axes)]):
            if axis.name == "t" and axes[index].name == "q":
                axes[index] = axis
    layout = Layout.of(_with_time(image, tuple(axes), is_time=is_time))
    layout = layout._replace(pixel_area=pixel_area_of(layer, image.plane_axes))
    if layout.depth_axis is None:
        return layout

    spatial = [_stack_axes(image)[layout.depth_axis], *image.plane_axes]
    if len({str(layer.units[axis]) for axis in spatial}) > 1:
        return layout
    # A scale without units still gives the voxels' proportions.
    depth, height, width = (lengths[spatial] / lengths[spatial[-1]]).tolist()
    layout = layout._replace(steps=(depth, height, width))
    if all(
        axes[axis].spacing for axis in spatial
    ):  # A sheared voxel holds less than its sides say.
        directions = sides[spatial] / lengths[spatial, None]
        volume, unit = layout.voxel_volume
        volume *= math.sqrt(np.linalg.det(directions @ directions.T))
        layout = layout._replace(voxel_volume=(volume, unit))
    return layout


def numbered_array(image: Image, numbering: Numbering) -> LazyArray:
    """Return each pixel's object number, in the shape of the image's labels."""
    stack_axes = _stack_axes(image)
    if not stack_axes or math.prod(image.shape) <= _MAX_UNPACKED_VOXELS:
        numbered = np.zeros(image.shape, np.uint32)
        for plane in image.planes():
            numbered[plane.index] = numbering.plane(plane.position)
        return numbered
    import dask.array as da

    def read_plane(block_id: tuple[int, ...]) -> Array:
        position = tuple(block_id[axis] for axis in stack_axes)
        return np.expand_dims(numbering.plane(position), stack_axes)

    chunks = [
        (1,) * size if axis in stack_axes else (size,) for axis, size in enumerate(image.shape)
    ]
    empty = np.zeros((0,) * len(chunks), np.uint32)
    lazy: LazyArray = da.map_blocks(
        read_plane, chunks=chunks, dtype=np.uint32, meta=empty, name=f"objects-{uuid4()}"
    )
    return lazy


def _stack_axes(image: Image) -> list[int]:
    return [axis for axis in range(len(image.shape)) if axis not in image.plane_axes]


def _with_time(image: Image, axes: tuple[Axis, ...], *, is_time: bool) -> list[Axis]:
    named = list(axes)
    if is_time and image.stack_shape and all(axis.name != "t" for axis in axes):
        named[_stack_axes(image)[0]] = Axis("t")
    return named
