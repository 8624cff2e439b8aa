"""Turn what callers pass, arrays of any kind or files, into images and labels."""

import os
from pathlib import Path
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, find_channel_axis
from napari_fewshot.io.reading import open_image, read_labels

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
    image: ImageLike, labels: LabelsLike, channel_axis: ChannelAxis, pixel_size: PixelSizeLike
) -> tuple[Image, LazyArray]:
    """Return an image and its labels, whose shape tells where an array has its channels."""
    is_file = isinstance(labels, str | os.PathLike)
    values = read_labels(Path(cast(PathLike, labels))) if is_file else _as_array(labels)
    opened = as_image_or_array(image)
    if not isinstance(opened, Image):
        if channel_axis == "auto":
            channel_axis = find_channel_axis(tuple(opened.shape), tuple(values.shape))
        opened = Image.from_array(opened, channel_axis)
    return with_pixel_size(opened, pixel_size), values


def with_pixel_size(image: Image, pixel_size: PixelSizeLike) -> Image:
    """Give an image the pixel size that a caller passed, if they did."""
    if pixel_size is None:
        return image
    sizes = np.ravel(pixel_size).astype(float)
    if len(sizes) not in (1, 2) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise FewshotError(f"pixel_size must be one or two positive numbers, not {pixel_size!r}.")
    return image.with_pixel_size((float(sizes[0]), float(sizes[-1])))


def _as_array(data: object) -> LazyArray:
    """Anything with NumPy's types stays as it is, so that lazy arrays are not read."""
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return cast(LazyArray, data)
    return np.asarray(data)
