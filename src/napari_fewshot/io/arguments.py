"""Turn what callers pass, arrays of any kind or files, into images and labels."""

import os
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from napari_fewshot.core.arrays import LazyArray, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, find_channel_axis
from napari_fewshot.core.limits import MIN_SIDE
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.labels import holds_outlines, labels_for
from napari_fewshot.io.reading import open_image

PathLike = str | os.PathLike[str]
LabelsLike = PathLike | LazyArray | ArrayLike
ImageLike = Image | LabelsLike
ChannelAxis = int | Literal["auto"] | None
PixelSizeLike = float | tuple[float, float] | None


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
    opened = with_pixel_size(opened, pixel_size)
    if values is not None:
        return LabelledImage(opened, values)
    return labels_for(opened, cast(Path, path), **reading_options)


def with_pixel_size(image: Image, pixel_size: PixelSizeLike) -> Image:
    """Give an image the pixel size that a caller passed, if they did."""
    if pixel_size is None:
        return image
    sizes = np.ravel(pixel_size).astype(float)
    if len(sizes) not in (1, 2) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise FewshotError(f"pixel_size must be one or two positive numbers, not {pixel_size!r}.")
    return image.with_pixel_size((float(sizes[0]), float(sizes[-1])))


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
