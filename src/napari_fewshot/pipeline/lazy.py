"""Wrap the pipeline in a dask array, whose labels are computed only when they are asked for."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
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
from napari_fewshot.pipeline.follower import Followed, follow_to_the_end
from napari_fewshot.pipeline.predictor import Predictor, Viewing
from napari_fewshot.pipeline.run import Pipeline

_CHUNK_SIDE = SQUARE_OF_BLOCKS.swath * BLOCK_SIDE


def predict_lazily(predictor: Predictor, image: Image) -> da.Array:
    """Return the labels of an image whose pixels are a dask array."""
    image = Pipeline(InProcess(predictor)).as_seen(image)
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
        # Each step of a walk needs the last, so one task follows the whole stack.
        follow = dask.delayed(partial(_follow, image), name=f"{name}-followed")
        labels = pixels.rechunk(chunks).map_blocks(
            _label_planes,
            shared,
            viewing,
            follow(shared, viewing),
            drop_axis=-1,
            meta=meta,
            name=name,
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


def _follow(image: Image, predictor: Predictor, viewing: Viewing) -> "_Found":
    return _Found(follow_to_the_end(predictor, image, viewing))


@dataclass(frozen=True)
class _Found:
    """Wraps a stack's results, or dask would search all of them for tasks with each chunk."""

    followed: Followed | None


def _label_planes(
    pixels: Array,
    predictor: Predictor,
    viewing: Viewing,
    found: _Found,
    block_info: dict[int | None, Any],
) -> Labels:
    image = Image.from_array(pixels, -1)
    part = None
    if found.followed:
        corner = [start for start, _ in block_info[0]["array-location"][:-3]]
        part = {
            position: found.followed[tuple(np.add(corner, position).tolist())]
            for position in np.ndindex(*image.stack_shape)
        }
    pipeline = Pipeline(InProcess(predictor))
    pipeline.assume(image, viewing, part)
    with without_caching():
        return pipeline.label_image(image)


def _label_region(region: Region, predictor: Predictor, viewing: Viewing) -> Labels:
    pipeline = Pipeline(InProcess(predictor))
    pipeline.assume(region.image, viewing)
    with without_caching():
        return pipeline.label_region(region)
