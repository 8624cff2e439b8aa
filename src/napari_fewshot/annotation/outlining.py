"""A whole object from a click or a box, with SAM."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.annotation.sheet import Place
from napari_fewshot.images.contrast import render
from napari_fewshot.images.labels import enlarge
from napari_fewshot.segmenter import resolve_settings

if TYPE_CHECKING:
    from napari_fewshot.backbones.cache import Embedding
    from napari_fewshot.backbones.sam import Sam

_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_SIDE = 512


def prepare(place: Place, machine: Mapping[str, Any]) -> tuple["Sam", "Embedding"]:
    """The costly step. Its result is cached."""
    settings, device = resolve_settings("probe", machine)
    from napari_fewshot.backbones.sam import Sam

    sam = Sam(_WEIGHTS, _SIDE, device, settings.cache_dir)
    return sam, sam.encode([render(place.sheet.read().read(place.region)).picture])[0]


def outline(
    place: Place, corners: NDArray[np.float64], machine: Mapping[str, Any], *, is_removal: bool = False
) -> NDArray[np.bool_]:
    """The object at one (row, column), or in the box between two."""
    from scipy import ndimage

    sam, embedding = prepare(place, machine)
    shape = place.sheet.plane_shape
    corners = np.sort(corners.clip(0, np.array(shape) - 1), axis=0)
    logits = sam.prompt(embedding, (corners + 0.5) / shape * sam.side - 0.5, is_box=len(corners) == 2).numpy()
    if is_removal:  # A little wider, so that no rim of the prediction is left behind.
        logits = ndimage.maximum_filter(logits, 3)
    pieces, count = ndimage.label(enlarge(logits, shape) > 0)
    (top, left), (bottom, right) = np.rint(corners[[0, -1]]).astype(int)
    # SAM also marks specks and look-alikes elsewhere.
    is_touched = np.bincount(pieces[top : bottom + 1, left : right + 1].ravel(), minlength=count + 1) > 0
    is_touched[0] = False
    mask: NDArray[np.bool_] = is_touched[pieces]
    return mask
