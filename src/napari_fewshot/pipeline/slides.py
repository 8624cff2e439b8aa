"""Find references on a plane that is too large to read, such as a slide with a few outlines."""

import math

import numpy as np

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.labels import as_labels, classes_in, resize_nearest
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Box, Region, load
from napari_fewshot.pipeline.scale import object_radius

_OVERVIEW_SIDE = 4096
_MIN_RADIUS = 48
"""The coarsest level on which the objects keep this radius, in its pixels, is learned from."""
_WINDOW_SIDE = 1792
_MIN_WINDOW = (448, 448)
_MAX_WINDOWS = 6
_MARGIN_IN_RADII = 0.5


def references_in_windows(plane: Region, labels: LazyArray) -> list[Reference]:
    """Take the windows with the most of each class. Only the labels' surroundings are known."""
    step = math.ceil(math.sqrt(plane.box.area) / _OVERVIEW_SIDE)
    overview = as_labels(_read(labels, plane, step))
    if not overview.any():
        return []
    radius = object_radius(overview) * step
    level = max(
        number
        for number in range(len(plane.image.levels))
        if number == 0 or radius / _shrinking(plane, number) >= _MIN_RADIUS
    )
    side = math.ceil(_WINDOW_SIDE * _shrinking(plane, level) / step)
    painted = Box.around(overview > 0)
    cells = [cell.box for cell in plane.with_box(painted).cut((side, side))]
    rankings = [
        sorted(cells, key=lambda cell: -np.count_nonzero(overview[cell.slices] == value))
        for value in classes_in([overview])[:_MAX_WINDOWS]
    ]
    ranked = dict.fromkeys(cell for equals in zip(*rankings, strict=True) for cell in equals)
    chosen = [cell for cell in ranked if overview[cell.slices].any()][:_MAX_WINDOWS]

    references = []
    for cell in chosen:
        raise_if_cancelled()
        box = Box.around(overview[cell.slices] > 0).shifted(cell.top, cell.left)
        margin = round(_MARGIN_IN_RADII * radius) + step
        wider = Box(*(np.multiply(box, step) + margin * np.array([-1, -1, 1, 1])).tolist())
        known_part = plane.with_box(wider.intersection(plane.box) or plane.box).at_level(level)
        region = known_part.grown_to(_MIN_WINDOW)
        thinning = int(_shrinking(plane, level))
        values = resize_nearest(_read(labels, region.at_level(0), thinning), region.shape)
        known = np.zeros(region.shape, bool)
        known[known_part.box.relative_to(region.box).slices] = True
        known &= ~np.ma.getmaskarray(values)
        references.append(Reference(region, np.where(known, as_labels(values), 0), known))
    return references


def _shrinking(plane: Region, level: int) -> float:
    return plane.shape[0] / plane.at_level(level).shape[0]


def _read(labels: LazyArray, region: Region, step: int) -> Array:
    index = tuple(
        slice(part.start, part.stop, step) if isinstance(part, slice) else part
        for part in region.index
    )
    return load(labels, index)
