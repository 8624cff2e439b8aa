"""Labels as a dask array."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol
from uuid import uuid4

import numpy as np

from napari_fewshot.images.axes import MAX_PLANE_PIXELS, Planes
from napari_fewshot.images.labels import Labels, label_dtype
from napari_fewshot.images.tiles import Tile
from napari_fewshot.predictor import Predictor

_BAND_PIXELS = 64_000_000


class _Segmenter(Protocol):
    """A segmenter can travel to a cluster's workers; its predictor cannot."""

    predictor: Predictor

    def predict_all(self, images: Sequence[Planes]) -> list[Labels]: ...


def predict_lazily(segmenter: _Segmenter, planes: Planes) -> Any:
    import dask
    import dask.array as da

    array, axes = planes.array, [axis % len(planes.shape) for axis in planes.plane_axes]
    array = (
        array[..., None]
        if planes.channel_axis is None
        else da.moveaxis(array, planes.channel_axis, -1)
    )
    array, name = da.moveaxis(array, axes, (-3, -2)), f"fewshot-{uuid4().hex}"
    dtype, (height, width) = label_dtype(segmenter.predictor.classes), planes.plane_shape
    # One node each, so that the graph holds the segmenter once and chooses the tiles once.
    shared = dask.delayed(segmenter, name=f"{name}-segmenter", traverse=False)
    image = Planes(array, -1, pixel_size=planes.pixel_size)
    tile = dask.delayed(partial(_choose_tile, image), name=f"{name}-tile")(shared)
    if height * width <= MAX_PLANE_PIXELS:
        chunks = [segmenter.predictor.device.batch_size] * (array.ndim - 3) + [-1] * 3
        meta = np.empty((0,) * (array.ndim - 1), dtype)
        labels = array.rechunk(chunks).map_blocks(
            _whole_planes, shared, tile, drop_axis=-1, meta=meta, name=name
        )
    else:
        rows = math.ceil(_BAND_PIXELS / width)
        bands = [range(top, min(top + rows, height)) for top in range(0, height, rows)]
        tasks = [
            (dask.delayed(partial(_band, image, index, band)), band)
            for index in image.indices()
            for band in bands
        ]
        blocks = [
            da.from_delayed(task(shared, tile), (len(band), width), dtype) for task, band in tasks
        ]
        labels = da.concatenate(blocks).reshape(image.shape)
    return da.moveaxis(labels, (-2, -1), axes)


def _choose_tile(image: Planes, segmenter: _Segmenter) -> Tile | None:
    return segmenter.predictor.tile_for(image)


def _whole_planes(block: Any, segmenter: _Segmenter, tile: Tile | None) -> Labels:
    from napari_fewshot.features.cache import without_caching

    segmenter.predictor.assume_tile(planes := Planes(block, -1), tile)
    with without_caching():
        return segmenter.predict_all([planes])[0]


def _band(
    image: Planes, index: Any, rows: range, segmenter: _Segmenter, tile: Tile | None
) -> Labels:
    from napari_fewshot.features.cache import without_caching

    with without_caching():
        strips = segmenter.predictor.predict_rows(image, index, tile or image.plane_shape, rows)
        return np.concatenate([labels for _, labels, _ in strips])
