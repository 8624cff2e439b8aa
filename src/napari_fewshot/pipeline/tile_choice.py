"""Decide whether an image is seen whole, or in tiles at the references' scale."""

import math

import numpy as np

from napari_fewshot.core.arrays import Array, PlaneShape, concatenate
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.region import Box, Region
from napari_fewshot.pipeline.predictor import Predictor
from napari_fewshot.pipeline.tiling import tile_boxes

MAX_TILES = 1_000_000

_SAME_SCALE = 1.6  # Sides within this ratio are one scale to the networks.
_STRIP_RATIO = 3
_MIN_TILE_SIDE = 32
_MIN_SHARE_OF_A_TILE = 1 / 8
_OVERVIEW_SIDE = 1200
_OVERVIEW_ROWS_AT_ONCE = 256
_COMPARED_TILES = 3


def choose_tile_shape(predictor: Predictor, image: Image) -> PlaneShape | None:
    """Return the size of an image's tiles, or None if each plane is seen whole."""
    tile_shape = _choose(predictor, image)
    if tile_shape and math.prod(image.plane_shape) > MAX_TILES * math.prod(tile_shape):
        raise FewshotError(
            f"At the references' scale, a plane would need over {MAX_TILES:,} tiles."
        )
    return tile_shape


def _choose(predictor: Predictor, image: Image) -> PlaneShape | None:
    scale = predictor.header.scale
    choice = predictor.settings.tiling
    if choice == "whole" or (scale is None and choice == "auto"):
        return None
    if scale is None:
        raise FewshotError(
            "This segmenter does not know its references' size, so it cannot tile. Fit it again."
        )
    sides = np.array(scale.shape, float)
    has_sizes = False
    if scale.pixel_size and image.pixel_size:
        has_sizes = True
        sides *= np.divide(scale.pixel_size, image.pixel_size)
    height, width = np.maximum(np.rint(sides), _MIN_TILE_SIDE).astype(int).tolist()
    tile_shape = (height, width)
    tiles_a_side = np.divide(image.plane_shape, tile_shape)

    if (tiles_a_side < _MIN_SHARE_OF_A_TILE).all():
        return None  # A tile would be nearly all padding, so the pixel sizes are likely wrong.
    if choice == "tiles":
        return tile_shape
    is_larger = tiles_a_side.max() > _SAME_SCALE
    if has_sizes or scale.is_tiled:
        is_smaller = tiles_a_side.min() < 1 / _SAME_SCALE
        return tile_shape if is_larger or is_smaller else None
    if not is_larger:
        return None
    is_strip = tiles_a_side.max() > _STRIP_RATIO * tiles_a_side.min()
    if is_strip or math.prod(image.plane_shape) > MAX_PLANE_PIXELS:
        return tile_shape
    return tile_shape if _tiles_look_closer(predictor, image, tile_shape) else None


def _tiles_look_closer(predictor: Predictor, image: Image, tile_shape: PlaneShape) -> bool:
    """Tell a wider scene from the same view with more pixels, by which is like the references."""
    middle = np.unravel_index(image.plane_count // 2, image.stack_shape)
    plane = image.plane(tuple(map(int, middle)))
    step = max(min(image.plane_shape) // _OVERVIEW_SIDE, 1)
    contrast = predictor.contrast
    overview = contrast.apply(_read_thinned(plane, step, contrast.channels)).rgb

    def detail(box: Box) -> float:
        rows = slice(box.top // step, box.bottom // step + 1, 2)
        columns = slice(box.left // step, box.right // step + 1, 2)
        return float(overview[rows, columns].std(axis=(0, 1)).sum())

    busiest = sorted(tile_boxes(image.plane_shape, tile_shape), key=detail, reverse=True)
    tiles = [contrast.read(plane.with_box(box), tile_shape) for box in busiest[:_COMPARED_TILES]]
    return max(predictor.likeness(tile.rgb) for tile in tiles) > predictor.likeness(overview)


def _read_thinned(plane: Region, step: int, channels: tuple[int, ...] | None) -> Array:
    """Read every `step`th pixel, a strip at a time."""
    strips = plane.cut((_OVERVIEW_ROWS_AT_ONCE * step, plane.shape[1]))
    return concatenate([strip.read(channels)[::step, ::step].copy() for strip in strips])
