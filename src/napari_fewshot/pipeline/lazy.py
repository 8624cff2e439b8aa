"""Wrap the pipeline in a dask array, whose labels are computed only when they are asked for."""

import math
from dataclasses import replace
from functools import partial
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from napari_fewshot.core.arrays import Array, Labels
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.region import BLOCK_SIDE, Region
from napari_fewshot.features.cache import without_caching
from napari_fewshot.pipeline.executor import SQUARE_OF_BLOCKS, InProcess
from napari_fewshot.pipeline.predictor import Predictor, Viewing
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
    ordered = replace(Image.from_array(pixels, -1), is_rgb=image.is_rgb)
    if image.pixel_size:
        ordered = ordered.with_pixel_size(image.pixel_size)

    # One node each, so that the graph holds the predictor once, and chooses the viewing once.
    name = f"fewshot-{uuid4().hex}"
    shared = dask.delayed(predictor, name=f"{name}-predictor", traverse=False)
    viewing = dask.delayed(partial(_choose_viewing, ordered), name=f"{name}-tiles")(shared)
    dtype = label_dtype(predictor.header.classes)

    if math.prod(image.plane_shape) <= MAX_PLANE_PIXELS:
        chunks = [predictor.device.batch_size] * len(ordered.stack_shape) + [-1] * 3
        meta = np.empty((0,) * len(ordered.shape), dtype)
        labels = pixels.rechunk(chunks).map_blocks(
            _label_planes, shared, viewing, drop_axis=-1, meta=meta, name=name
        )
    else:
        grids = []
        for plane in ordered.planes():
            rows: dict[int, list[da.Array]] = {}
            for square in plane.cut((_CHUNK_SIDE, _CHUNK_SIDE)):
                task = dask.delayed(partial(_label_region, square))(shared, viewing)
                chunk = da.from_delayed(task, square.shape, dtype)
                rows.setdefault(square.box.top, []).append(chunk)
            grids.append(da.block(list(rows.values())))
        labels = da.stack(grids).reshape(ordered.shape)
    return da.moveaxis(labels, (-2, -1), image.plane_axes)


def _choose_viewing(image: Image, predictor: Predictor) -> Viewing:
    with without_caching():
        return InProcess(predictor).viewing(image)


def _pipeline_for(image: Image, predictor: Predictor, viewing: Viewing) -> Pipeline:
    pipeline = Pipeline(InProcess(predictor))
    pipeline.assume_viewing(image, viewing)
    return pipeline


def _label_planes(pixels: Array, predictor: Predictor, viewing: Viewing) -> Labels:
    image = Image.from_array(pixels, -1)
    with without_caching():
        return _pipeline_for(image, predictor, viewing).label_image(image)


def _label_region(region: Region, predictor: Predictor, viewing: Viewing) -> Labels:
    with without_caching():
        return _pipeline_for(region.image, predictor, viewing).label_region(region)
