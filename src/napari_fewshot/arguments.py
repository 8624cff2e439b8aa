"""What callers pass as an image and its labels: arrays of any kind, or files."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.axes import Planes, find_channel_axis
from napari_fewshot.io.reading import read_image, read_labels

ChannelAxis = int | Literal["auto"] | None
PixelSize = float | tuple[float, float] | None


def as_image(image: Any) -> Any:
    """Planes where the axes are known, or else an array."""
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    return image if isinstance(image, Planes) else _as_array(image)


def as_pair(
    image: Any, labels: Any, channel_axis: ChannelAxis, pixel_size: PixelSize
) -> tuple[Planes, Any]:
    labels = (
        read_labels(Path(labels)) if isinstance(labels, str | os.PathLike) else _as_array(labels)
    )
    if not isinstance(image := as_image(image), Planes):
        if channel_axis == "auto":
            channel_axis = find_channel_axis(tuple(image.shape), tuple(labels.shape))
        image = Planes(image, channel_axis)
    return with_pixel_size(image, pixel_size), labels


def with_pixel_size(planes: Planes, pixel_size: PixelSize) -> Planes:
    if pixel_size is None:
        return planes
    sizes = np.ravel(pixel_size).astype(float)
    if len(sizes) not in (1, 2) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise FewshotError(f"pixel_size must be one or two positive numbers, not {pixel_size!r}.")
    return replace(planes, pixel_size=(float(sizes[0]), float(sizes[-1])))


def _as_array(data: Any) -> Any:
    """Anything with NumPy's indexing stays as it is, so that lazy arrays are not read."""
    return data if isinstance(getattr(data, "dtype", None), np.dtype) else np.asarray(data)
