"""Turn what callers pass, arrays of any kind or files, into images and labels."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from napari_fewshot.core.arrays import LazyArray, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, AxisName, Image, find_channel_axis
from napari_fewshot.core.limits import MIN_SIDE
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.labels import holds_outlines, labels_for
from napari_fewshot.io.reading import open_image

PathLike = str | os.PathLike[str]
LabelsLike = PathLike | LazyArray | ArrayLike
ImageLike = Image | LabelsLike
ChannelAxis = int | Literal["auto"] | None
PixelSizeLike = float | tuple[float, float] | tuple[float, float, float] | None


def as_image_or_array(image: ImageLike) -> Image | LazyArray:
    """Return an image where its axes are known, or else an array."""
    if isinstance(image, str | os.PathLike):
        return open_image(Path(image))
    return image if isinstance(image, Image) else _as_array(image)


def as_pair(
    image: ImageLike,
    labels: LabelsLike,
    channel_axis: ChannelAxis = "auto",
    pixel_size: PixelSizeLike = None,
    stack_axes: str | None = None,
    **reading_options: Any,
) -> LabelledImage:
    """Return an image and its labels, whose shape tells where an array has its channels.

    `reading_options` are those of `labels_for`, for labels in a file.
    """
    opened = as_image_or_array(image)
    path = Path(labels) if isinstance(labels, str | os.PathLike) else None
    values = None if path else _as_array(labels)
    if not isinstance(opened, Image) or opened.has_guessed_axes:
        labels_shape = tuple(values.shape) if values is not None else _shape_in(path)
        if channel_axis == "auto":
            channel_axis = _channel_axis_by_labels(opened, labels_shape)
    if not isinstance(opened, Image):
        opened = Image.from_array(opened, cast(int | None, channel_axis))
    elif channel_axis != "auto":
        opened = opened.with_channel_axis(channel_axis)
    opened = with_pixel_size(with_stack_axes(opened, stack_axes), pixel_size)
    if values is not None:
        return LabelledImage(opened, values)
    return labels_for(opened, cast(Path, path), **reading_options)


def with_pixel_size(image: Image, pixel_size: PixelSizeLike) -> Image:
    """Give an image the pixel size that a caller passed, if they did.

    Of three numbers, the first is the spacing of the planes in a volume.
    """
    if pixel_size is None:
        return image
    sizes = np.ravel(pixel_size).astype(float)
    if len(sizes) not in (1, 2, 3) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise FewshotError(
            f"pixel_size must be one, two or three positive numbers, not {pixel_size!r}."
        )
    in_plane = sizes[-2:]
    image = image.with_pixel_size((float(in_plane[0]), float(in_plane[-1])))
    depth_axis = depth_axis_of(image.axes)
    if len(sizes) < 3 or depth_axis is None:
        return image
    axes = list(image.axes)
    axes[depth_axis] = Axis("z", float(sizes[0]))
    return replace(image, axes=tuple(axes))


def with_stack_axes(image: Image, names: str | None) -> Image:
    """Give an image's stack axes the names that a caller passed, such as "tz", if they did."""
    if names is None:
        return image
    if names not in ("z", "t", "tz", "zt"):
        raise FewshotError(f'stack_axes must be "z", "t", "tz" or "zt", not {names!r}.')
    stack = [index for index, axis in enumerate(image.axes) if axis.name in "tzq"]
    if len(names) != len(stack):
        raise FewshotError(
            f"stack_axes {names!r} does not fit labels of shape {image.shape}. "
            "It needs a letter for each axis but the rows and columns."
        )
    axes = list(image.axes)
    for index, name in zip(stack, names, strict=True):
        if axes[index].name != name:  # Then its spacing is of another kind too.
            axes[index] = Axis(cast(AxisName, name))
    return replace(image, axes=tuple(axes))


def depth_axis_of(axes: Sequence[Axis]) -> int | None:
    """Return the axis along which planes make a volume: z, or else the last of unknown meaning."""
    for name in "zq":
        if found := [index for index, axis in enumerate(axes) if axis.name == name]:
            return found[-1]
    return None


def _shape_in(path: Path | None) -> Shape | None:
    """Return the shape of the mask in a file. Polygons have none."""
    return None if path is None or holds_outlines(path) else open_image(path, as_labels=True).shape


def _channel_axis_by_labels(image: Image | LazyArray, labels_shape: Shape | None) -> int | None:
    if isinstance(image, Image):
        if labels_shape in (None, image.shape):
            return image.channel_axis
        image = image.array
    shape = tuple(image.shape)
    if labels_shape is not None:
        return find_channel_axis(shape, labels_shape)
    return -1 if len(shape) > 2 and shape[-1] < MIN_SIDE else None


def _as_array(data: object) -> LazyArray:
    """Anything with NumPy's types stays as it is, so that lazy arrays are not read."""
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return cast(LazyArray, data)
    return np.asarray(data)
