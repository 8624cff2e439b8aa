"""OME-Zarr, versions 0.1 to 0.5. The finest level is read."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.units import in_metres
from napari_fewshot.io.image_file import ImageFile, Windows
from napari_fewshot.io.writing import row_strips


def read(path: Path, as_labels: bool) -> ImageFile:
    group = zarr.open_group(path, mode="r")
    attributes: Any = group.attrs.get("ome", group.attrs)
    if "multiscales" not in attributes:
        raise FewshotError(
            "it holds no OME-Zarr image. Of a plate, name one field, such as plate.zarr/B/03/0."
        )
    pyramid = attributes["multiscales"][0]
    finest = pyramid["datasets"][0]
    stored: Any = group[str(finest["path"])]
    axes = [
        {"name": each} if isinstance(each, str) else each
        for each in pyramid.get("axes", "tczyx"[-stored.ndim :])
    ]
    channel_axis = next(
        (n for n, each in enumerate(axes) if each.get("type", each["name"]) in ("channel", "c")),
        None,
    )
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in finest.get("coordinateTransformations", []) + pyramid.get(
        "coordinateTransformations", []
    ):
        scale, shift = (
            scale * step.get("scale", 1),
            shift * step.get("scale", 1) + step.get("translation", 0),
        )
    kept = [number for number in range(len(axes)) if number != channel_axis]
    size = in_metres(scale[kept[-2:]], [axes[number].get("unit") for number in kept[-2:]])
    array = (
        stored[:] if as_labels else Windows(path, stored.shape, stored.dtype, stored.__getitem__)
    )
    write = partial(
        _write, [axes[number] for number in kept], scale[kept].tolist(), shift[kept].tolist()
    )
    return ImageFile(Planes(array, channel_axis, pixel_size=size), ".zarr", write)


def _write(
    axes: list[Any], scale: list[float], shift: list[float], path: Path, labels: Any
) -> None:
    """A label image of version 0.4, which can be moved into its image's `labels` group as it is."""
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
    pyramid = {
        "version": "0.4",
        "axes": axes,
        "datasets": [{"path": "0", "coordinateTransformations": steps}],
    }
    attributes = {"multiscales": [pyramid], "image-label": {"version": "0.4"}}
    stored = zarr.create_group(path, zarr_format=2, attributes=attributes).create_array(
        "0",
        shape=labels.shape,
        dtype=labels.dtype,
        chunks=(*[1] * (len(axes) - 2), 512, 512),
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for index in row_strips(labels.shape):
        stored[index] = labels[index]
