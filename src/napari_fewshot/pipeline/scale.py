"""Choose the scale at which the references are seen, so that targets can be seen at the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask, PlaneShape, border_of
from napari_fewshot.core.image import PixelSize
from napari_fewshot.core.labels import classes_in, resize_nearest
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Box
from napari_fewshot.features.view import Seen
from napari_fewshot.pipeline.tiling import tile_boxes

_NETWORK_SIDE = 448
_WANTED_RADIUS = 7  # Half a patch, in the network's pixels.
_RADIUS_PER_AREA_OVER_OUTLINE = 2.5  # As for a disc, whose stepped outline is 8 radii long.
_MIN_SHARE_OF_ONE_OBJECT = 0.9
_MAX_BORDER_OF_A_CLOSE_UP = 0.5
_MAX_TILES = 12
_MIN_TILES_OF_A_REFERENCE = 2


@dataclass(frozen=True)
class Scale:
    """How large a typical reference is."""

    shape: PlaneShape
    """The pixels that it fills the network's input with, seen upright."""
    pixel_size: PixelSize | None
    is_tiled: bool
    """Whether it is only a part of its plane."""
    is_close_up: bool = False
    """Whether each reference frames one object, as a photo of a lesion does."""


def cut_large_references(references: Sequence[Reference]) -> list[Reference]:
    """Replace each reference whose labels would be lost in a whole view by its best tiles."""
    tile_shapes = [reference.tile_shape or _tile_shape_for(reference) for reference in references]
    to_cut = {
        reference: tile_shape
        for reference, tile_shape in zip(references, tile_shapes, strict=True)
        if tile_shape and tile_shape != reference.region.shape
    }
    count = max(_MAX_TILES // max(len(to_cut), 1), _MIN_TILES_OF_A_REFERENCE)
    pieces = []
    for reference in references:
        pieces += _cut(reference, to_cut[reference], count) if reference in to_cut else [reference]
    return pieces


def typical_scale(references: Sequence[Reference], seen: Sequence[Seen]) -> Scale:
    """Return the scale of the reference whose extent is the median one, as each was `seen`."""
    all_have_sizes = all(reference.region.image.pixel_size for reference in references)
    with_objects = [reference for reference in references if reference.labels.any()]
    is_close_up = all(map(_is_close_up, with_objects))
    scales = []
    for reference, (_, region, turn) in zip(references, seen, strict=True):
        height, width = turn.pair(region.at_level(0).shape)
        pixel_size = region.image.pixel_size if all_have_sizes else None
        is_tiled = not reference.region.is_whole_plane
        scales.append(
            Scale((height, width), pixel_size and turn.pair(pixel_size), is_tiled, is_close_up)
        )
    scales.sort(key=lambda scale: math.prod(scale.shape) * math.prod(scale.pixel_size or (1, 1)))
    return scales[(len(scales) - 1) // 2]


def object_radius(labels: Labels) -> float:
    """Estimate how large the labelled objects are, in pixels, from their area and outline."""
    outline = np.count_nonzero(labels[1:] != labels[:-1])
    outline += np.count_nonzero(labels[:, 1:] != labels[:, :-1])
    if not outline:
        return math.sqrt(labels.size)
    return float(_RADIUS_PER_AREA_OVER_OUTLINE * np.count_nonzero(labels) / outline)


def object_areas(mask: Mask) -> Array:
    """List the share of the plane that each object covers, the largest first."""
    from scipy.ndimage import label

    small = resize_nearest(mask, (_NETWORK_SIDE // 2, _NETWORK_SIDE // 2))
    return np.sort(np.bincount(label(small)[0].ravel())[1:])[::-1] / small.size


def _is_close_up(reference: Reference) -> bool:
    mask = reference.labels > 0
    areas = object_areas(mask)
    is_one = len(areas) > 0 and areas[0] >= _MIN_SHARE_OF_ONE_OBJECT * areas.sum()
    return bool(is_one and border_of(mask).mean() < _MAX_BORDER_OF_A_CLOSE_UP)


def _tile_shape_for(reference: Reference) -> PlaneShape | None:
    """Find the tiles in which a reference's objects are large enough, if a whole view is not."""
    labels = reference.labels
    side = math.sqrt(labels.size)
    if side < 2 * _NETWORK_SIDE:
        return None
    known_box_area = reference.known.any(axis=0).sum() * reference.known.any(axis=1).sum()
    if np.count_nonzero(reference.known) < known_box_area / 2:
        return None  # Scribbles tell the size of the brush, not of the objects.
    radius = object_radius(labels)
    wanted = min(_NETWORK_SIDE * radius / _WANTED_RADIUS, math.sqrt(known_box_area))
    wanted = max(wanted, _NETWORK_SIDE)
    if wanted >= side / 2:
        return None
    height, width = labels.shape
    return min(int(wanted), height), min(int(wanted), width)


def _cut(reference: Reference, tile_shape: PlaneShape, count: int) -> list[Reference]:
    """Take about `count` tiles: those with the most of each class in turn, and of background."""
    boxes = tile_boxes(reference.region.shape, tile_shape)
    candidates = [box for box in boxes if reference.known[box.slices].any()]

    def ranked(value: int) -> list[Box]:
        is_value = (reference.labels == value) & reference.known
        return sorted(candidates, key=lambda box: -np.count_nonzero(is_value[box.slices]))

    rankings = [ranked(value) for value in (*classes_in([reference.labels]), 0)]
    chosen: dict[Box, None] = {}
    for equally_ranked in zip(*rankings, strict=True):
        chosen.update(dict.fromkeys(equally_ranked))
        if len(chosen) >= count:
            break
    return [reference.cropped(box) for box in chosen]
