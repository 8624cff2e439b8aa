"""A whole object from a click or a box, with SAM."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.annotation.sheet import Place
from napari_fewshot.images.contrast import render
from napari_fewshot.images.labels import enlarge
from napari_fewshot.images.tiles import Box
from napari_fewshot.segmenter import resolve_settings

if TYPE_CHECKING:
    from napari_fewshot.features.cache import Embedding
    from napari_fewshot.features.sam import Sam

_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_SIDE = 512


def prepare(
    place: Place, machine: Mapping[str, Any], box: Box | None = None
) -> tuple["Sam", "Embedding"]:
    """The costly step. Its result is cached."""
    settings, device = resolve_settings("probe", machine)
    from napari_fewshot.features.sam import Sam

    sam, image = Sam(_WEIGHTS, _SIDE, device, settings.cache_dir), place.sheet.read()
    plane = image.read(image.window(place.region, box or _surroundings(place, np.zeros((1, 2)))))
    return sam, sam.encode([render(plane).rgb])[0]


def outline(
    place: Place,
    corners: NDArray[np.float64],
    machine: Mapping[str, Any],
    *,
    is_removal: bool = False,
) -> NDArray[np.bool_]:
    """The object at one (row, column), or in the box between two."""
    from scipy import ndimage

    corners = np.sort(corners.clip(0, np.array(place.sheet.plane_shape) - 1), axis=0)
    box, mask = _surroundings(place, corners), np.zeros(place.sheet.plane_shape, bool)
    sam, embedding = prepare(place, machine, box)
    shape, corners = mask[box].shape, corners - [span.start for span in box]
    logits = sam.prompt(
        embedding, (corners + 0.5) / shape * sam.side - 0.5, is_box=len(corners) == 2
    ).numpy()
    if is_removal:  # A little wider, so that no rim of the prediction is left behind.
        logits = ndimage.maximum_filter(logits, 3)
    pieces, count = ndimage.label(enlarge(logits, shape) > 0)
    (top, left), (bottom, right) = np.rint(corners[[0, -1]]).astype(int)
    # SAM also marks specks and look-alikes elsewhere.
    is_touched = (
        np.bincount(pieces[top : bottom + 1, left : right + 1].ravel(), minlength=count + 1) > 0
    )
    is_touched[0] = False
    mask[box] = is_touched[pieces]
    return mask


def _surroundings(place: Place, corners: NDArray[np.float64]) -> Box:
    """The whole plane, or of a tiled one about two tiles a side. It moves in steps, so that near clicks share it."""
    tile = (place.record.prediction and place.record.prediction.tile) or place.sheet.plane_shape
    rows, columns = (
        slice(max(int(low // side - 1) * side, 0), int(high // side + 2) * side)
        for low, high, side in zip(
            corners[0], corners[-1], [each * 2 // 3 + 1 for each in tile], strict=True
        )
    )
    return rows, columns
