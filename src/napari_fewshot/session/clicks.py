"""Outline a whole object from a click or a box, with SAM."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from napari_fewshot.core.arrays import Array, Mask
from napari_fewshot.core.labels import upsample
from napari_fewshot.core.region import BLOCK_SIDE, Box, Region
from napari_fewshot.features.view import View
from napari_fewshot.pipeline.predictor import resolve_settings
from napari_fewshot.store.label_map import LabelMap

if TYPE_CHECKING:
    from napari_fewshot.features.cache import Embedding
    from napari_fewshot.features.sam import Sam

_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_SIDE = 512
_TILE_OF_A_NEW_SCENE = (BLOCK_SIDE // 2, BLOCK_SIDE // 2)


def surroundings(labels: LabelMap, plane: Region, corners: Array) -> Region:
    """Return what SAM sees around some (row, column): the plane, or about two tiles a side."""
    tile_shape = labels.tile_shape or (_TILE_OF_A_NEW_SCENE if labels.is_scene else plane.shape)
    # It moves in steps, so that clicks near one another share an embedding.
    step = np.array(tile_shape) * 2 // 3 + 1
    corners = corners.clip(0, np.array(plane.shape) - 1)
    first = np.maximum(corners.min(axis=0) // step - 1, 0) * step
    last = np.minimum((corners.max(axis=0) // step + 2) * step, plane.shape)
    return plane.with_box(Box(*map(int, first), *map(int, last)))


def encode(region: Region, machine: Mapping[str, object]) -> tuple["Sam", "Embedding"]:
    """Show SAM a region. This is the costly step, and its result is cached."""
    settings, device = resolve_settings("probe", machine)
    from napari_fewshot.features.sam import Sam

    sam = Sam(_WEIGHTS, _SIDE, device, settings.cache_dir)
    return sam, sam.encode([View().picture(region)])[0]


def outline(
    region: Region, corners: Array, machine: Mapping[str, object], *, is_removal: bool = False
) -> Mask:
    """Find the object in a region, at one (row, column) of its plane or in the box between two."""
    from scipy import ndimage

    sam, embedding = encode(region, machine)
    corners = np.sort(corners - [region.box.top, region.box.left], axis=0)
    corners = corners.clip(0, np.array(region.shape) - 1)
    prompt = (corners + 0.5) / region.shape * sam.side - 0.5
    logits = sam.prompt(embedding, prompt, is_box=len(corners) == 2).numpy()
    if is_removal:  # A little wider, so that no rim of the prediction is left behind.
        logits = ndimage.maximum_filter(logits, 3)

    # SAM also marks specks and look-alikes elsewhere, so keep the pieces under the prompt.
    pieces, count = ndimage.label(upsample(logits, region.shape) > 0)
    top, left = np.rint(corners[0]).astype(int)
    bottom, right = np.rint(corners[-1]).astype(int) + 1
    is_touched = np.zeros(count + 1, bool)
    is_touched[pieces[top:bottom, left:right]] = True
    is_touched[0] = False
    mask: Mask = is_touched[pieces]
    return mask
