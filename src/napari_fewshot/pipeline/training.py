"""Prepare references for a method: their classes, their contrast and their tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.features.contrast import (
    Contrast,
    ContrastLimits,
    needs_projection,
    stretch_channels,
    typical_limits,
)
from napari_fewshot.features.projection import learn_projection


@dataclass(frozen=True)
class TrainingTiles:
    """What a method learns from."""

    tiles: tuple[LabelledTile, ...]
    classes: tuple[int, ...]
    """The label that each of a tile's masks stands for."""
    contrast: Contrast


def prepare_references(
    references: Sequence[Reference], channels: tuple[int, ...] | None = None
) -> TrainingTiles:
    """Read the references, and check that there is something to learn from them."""
    if not references:
        raise FewshotError("Give at least one reference: an image and its labels.")
    has_many_channels = any(
        reference.region.image.channels > 3 and needs_projection(reference.region.read(channels))
        for reference in references
    )
    shown = []
    limits: list[tuple[ContrastLimits, ...]] = []
    # Planes with an object come first, as an empty one's own limits would blow up its noise.
    for reference in sorted(references, key=lambda reference: not reference.labels.any()):
        raise_if_cancelled()
        usual = typical_limits(limits) if limits and not reference.labels.any() else ()
        plane = stretch_channels(reference.region.read(channels), usual, keep_all=has_many_channels)
        known = reference.known & plane.valid
        if known.any():
            shown.append((plane, np.where(known, reference.labels, 0), known))
            if not usual:
                limits.append(plane.limits)

    classes = classes_in(labels for _, labels, _ in shown)
    _check_classes(classes)
    projection = None
    are_alike = len({plane.channels.shape[-1] for plane, _, _ in shown}) == 1  # Not RGB and RGBA.
    if has_many_channels and are_alike:
        projection = learn_projection(
            [(plane.channels, labels, known) for plane, labels, known in shown]
        )
    tiles = []
    for plane, labels, known in shown:
        masks = np.stack([labels == value for value in classes])
        tiles.append(LabelledTile(plane.to_tile(projection), masks, known))
    if not any((tile.known & ~tile.masks[0]).any() for tile in tiles):
        raise FewshotError(
            "The labels are all foreground. Mark some background too, to tell the object from."
        )
    contrast = Contrast(typical_limits(limits), projection, channels)
    return TrainingTiles(tuple(tiles), classes, contrast)


def _check_classes(classes: Sequence[int]) -> None:
    if not classes:
        raise FewshotError(
            "The references show no object. "
            "In scribbles, 1 is background and the classes start at 2."
        )
    if len(classes) > MAX_CLASSES:
        raise FewshotError(
            f"The labels hold {len(classes)} different values, and the limit is {MAX_CLASSES} "
            "classes. If they number the objects of one class, set the label kind to objects."
        )
