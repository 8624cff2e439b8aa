"""Decide whether an image is seen whole, or in tiles at the references' scale."""

import math
from dataclasses import replace

import numpy as np

from napari_fewshot.core.arrays import Mask, PlaneShape, concatenate
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.region import Box, Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.sampling import planes_throughout
from napari_fewshot.features.view import View
from napari_fewshot.pipeline.predictor import Predictor, Viewing
from napari_fewshot.pipeline.scale import object_areas
from napari_fewshot.pipeline.tiling import tile_boxes

MAX_TILES = 1_000_000

_SAME_SCALE = 1.6  # Sides within this ratio are one scale to the networks.
_STRIP_RATIO = 3
_MIN_TILE_SIDE = 32
_MIN_SHARE_OF_A_TILE = 1 / 8
_OVERVIEW_SIDE = 1200
_OVERVIEW_ROWS_AT_ONCE = 256
_COMPARED_TILES = 3
_JUDGED_PLANES = 4
_MAX_ENLARGEMENT = 9
_MIN_SHARE_OF_AN_OBJECT = 0.005
_MAX_RATIO_OF_LIKE_OBJECTS = 4
_MANY_OBJECTS = 8
_MAX_PIXELS_TO_FIND_PADDING = 2048**2


def choose_viewing(predictor: Predictor, image: Image) -> Viewing:
    """Choose the size of an image's tiles, if it has any, and its contrast."""
    tile_shape = _choose(predictor, image)
    if tile_shape and math.prod(image.plane_shape) > MAX_TILES * math.prod(tile_shape):
        raise FewshotError(
            f"At the references' scale, a plane would need over {MAX_TILES:,} tiles."
        )
    return Viewing(predictor.view.for_image(image, is_tiled=tile_shape is not None), tile_shape)


def _choose(predictor: Predictor, image: Image) -> PlaneShape | None:
    scale = predictor.header.scale
    choice = predictor.settings.tiling
    if choice == "whole" or (scale is None and choice == "auto"):
        return None
    if scale is None:
        raise FewshotError(
            "This segmenter does not know its references' size, so it cannot tile. Fit it again."
        )
    turn = predictor.view.turn(image)
    sides = np.array(turn.pair(scale.shape), float)
    has_sizes = False
    if scale.pixel_size and image.pixel_size:
        has_sizes = True
        sides *= np.divide(turn.pair(scale.pixel_size), image.pixel_size)
    height, width = np.maximum(np.rint(sides), _MIN_TILE_SIDE).astype(int).tolist()
    tile_shape = (height, width)
    tiles_a_side = np.divide(image.plane_shape, tile_shape)

    if (tiles_a_side < _MIN_SHARE_OF_A_TILE).all():
        return None  # A tile would be nearly all padding, so the pixel sizes are likely wrong.
    if choice == "tiles":
        return tile_shape
    if has_sizes or tiles_a_side.max() > _SAME_SCALE:
        tiles_a_side = np.divide(_without_padding(predictor.view, image), tile_shape)
    is_larger = tiles_a_side.max() > _SAME_SCALE
    if has_sizes or scale.is_tiled:
        is_smaller = tiles_a_side.min() < 1 / _SAME_SCALE
        return tile_shape if is_larger or is_smaller else None
    if not is_larger:
        return None
    is_strip = tiles_a_side.max() > _STRIP_RATIO * tiles_a_side.min()
    if is_strip or math.prod(image.plane_shape) > MAX_PLANE_PIXELS:
        return tile_shape
    return tile_shape if _is_wider_scene(predictor, image, tile_shape) else None


def _without_padding(view: View, image: Image) -> PlaneShape:
    """Return the size of what an image's planes show, unless they are too large to look."""
    if math.prod(image.plane_shape) > _MAX_PIXELS_TO_FIND_PADDING:
        return image.plane_shape
    shapes = [view.sample(plane)[1].shape for plane in planes_throughout(image, _JUDGED_PLANES)]
    height, width = np.max(shapes, axis=0).tolist()
    return height, width


def _is_wider_scene(predictor: Predictor, image: Image, tile_shape: PlaneShape) -> bool:
    """Tell a wider scene from the same view with more pixels, by which is like the references."""
    view = predictor.view.for_image(image)
    overviews = {
        plane: _overview(view, plane) for plane in planes_throughout(image, _JUDGED_PLANES)
    }
    # Of a stack, the plane that shows most.
    plane = max(overviews, key=lambda plane: float(overviews[plane].rgb[::4, ::4].std()))
    overview = overviews[plane]
    as_stored = view.turn(image).undo(overview.rgb)
    scale = np.tile(np.divide(as_stored.shape[:2], plane.shape), 2)

    def detail(box: Box) -> float:
        top, left, bottom, right = (scale * box).astype(int)
        return float(as_stored[top : bottom + 1 : 2, left : right + 1 : 2].std(axis=(0, 1)).sum())

    busiest = sorted(tile_boxes(image.plane_shape, tile_shape), key=detail, reverse=True)
    tiles = [view.read(plane.with_box(box), tile_shape).tile for box in busiest[:_COMPARED_TILES]]
    if max(predictor.likeness(tile.rgb) for tile in tiles) <= predictor.likeness(overview.rgb):
        return False
    # A tile of a small lesion looks much like a reference that shows a large one.
    is_close_up = predictor.header.scale is not None and predictor.header.scale.is_close_up
    if not is_close_up or max(np.divide(image.plane_shape, tile_shape)) > _MAX_ENLARGEMENT:
        return True
    return _shows_many_or_tiny_objects(predictor.marked(overview))


def _shows_many_or_tiny_objects(marked: Mask) -> bool:
    """Where a whole view finds one object that is large enough to outline, tiles gain nothing."""
    areas = object_areas(marked)
    if not len(areas) or areas[0] < _MIN_SHARE_OF_AN_OBJECT:
        return True
    return bool(np.count_nonzero(areas > areas[0] / _MAX_RATIO_OF_LIKE_OBJECTS) >= _MANY_OBJECTS)


def _overview(view: View, plane: Region) -> Tile:
    """Show a plane whole, from a coarser level or from every few pixels, a strip at a time."""
    source = plane.coarsened(_OVERVIEW_SIDE)
    step = max(min(source.shape) // _OVERVIEW_SIDE, 1)
    strips = source.cut((_OVERVIEW_ROWS_AT_ONCE * step, source.shape[1]))
    pixels = concatenate([strip.read()[::step, ::step].copy() for strip in strips])
    image = plane.image
    small = replace(
        Image.from_array(pixels, -1), is_rgb=image.is_rgb, directions=image.plane_directions
    )
    return view.read(small.plane(), small.plane_shape).tile
