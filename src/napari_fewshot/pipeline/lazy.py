"""Wrap the pipeline in a dask array, whose labels are computed only when they are asked for."""

import math
from functools import partial
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from napari_fewshot.core.arrays import Array, Labels, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.region import BLOCK_SIDE, Region
from napari_fewshot.features.cache import without_caching
from napari_fewshot.pipeline.executor import SQUARE_OF_BLOCKS, InProcess
from napari_fewshot.pipeline.predictor import Predictor
from napari_fewshot.pipeline.run import Pipeline

_CHUNK_SIDE = SQUARE_OF_BLOCKS.swath * BLOCK_SIDE


def predict_lazily(predictor: Predictor, image: Image) -> da.Array:
    """Return the labels of an image whose pixels are a dask array."""
    pixels = da.asanyarray(image.array)
    if image.channel_axis is None:
        pixels = pixels[..., None]
    else:
        pixels = da.moveaxis(pixels, image.channel_axis, -1)
    pixels = da.moveaxis(pixels, image.plane_axes, (-3, -2))
    ordered = Image.from_array(pixels, -1)
    if image.pixel_size:
        ordered = ordered.with_pixel_size(image.pixel_size)

    # One node each, so that the graph holds the predictor once and chooses the tiles once.
    name = f"fewshot-{uuid4().hex}"
    shared = dask.delayed(predictor, name=f"{name}-predictor", traverse=False)
    tile_shape = dask.delayed(partial(_choose_tile_shape, ordered), name=f"{name}-tiles")(shared)
    dtype = label_dtype(predictor.header.classes)

    if math.prod(image.plane_shape) <= MAX_PLANE_PIXELS:
        chunks = [predictor.device.batch_size] * len(ordered.stack_shape) + [-1] * 3
        meta = np.empty((0,) * len(ordered.shape), dtype)
        labels = pixels.rechunk(chunks).map_blocks(
            _label_planes, shared, tile_shape, drop_axis=-1, meta=meta, name=name
        )
    else:
        grids = []
        for plane in ordered.planes():
            rows: dict[int, list[da.Array]] = {}
            for square in plane.cut((_CHUNK_SIDE, _CHUNK_SIDE)):
                task = dask.delayed(partial(_label_region, square))(shared, tile_shape)
                chunk = da.from_delayed(task, square.shape, dtype)
                rows.setdefault(square.box.top, []).append(chunk)
            grids.append(da.block(list(rows.values())))
        labels = da.stack(grids).reshape(ordered.shape)
    return da.moveaxis(labels, (-2, -1), image.plane_axes)


def _choose_tile_shape(image: Image, predictor: Predictor) -> PlaneShape | None:
    with without_caching():
        return InProcess(predictor).tile_shape(image)


def _pipeline_for(image: Image, predictor: Predictor, tile_shape: PlaneShape | None) -> Pipeline:
    pipeline = Pipeline(InProcess(predictor))
    pipeline.assume_tile_shape(image, tile_shape)
    return pipeline


def _label_planes(pixels: Array, predictor: Predictor, tile_shape: PlaneShape | None) -> Labels:
    image = Image.from_array(pixels, -1)
    with without_caching():
        return _pipeline_for(image, predictor, tile_shape).label_image(image)


def _label_region(region: Region, predictor: Predictor, tile_shape: PlaneShape | None) -> Labels:
    with without_caching():
        return _pipeline_for(region.image, predictor, tile_shape).label_region(region)
