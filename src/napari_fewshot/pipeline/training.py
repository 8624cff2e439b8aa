"""Prepare references for a method: their classes, their view and their tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.projection import learn_projection
from napari_fewshot.features.view import Seen, View, on_tile, to_rgb
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.calibration import calibrate, channel_count, check_band_names
from napari_fewshot.pipeline.scale import Scale, typical_scale


@dataclass(frozen=True)
class TrainingTiles:
    """What a method learns from."""

    tiles: tuple[LabelledTile, ...]
    classes: tuple[int, ...]
    """The label that each of a tile's masks stands for."""
    view: View
    scale: Scale
    channels: int
    """The references', not counting alpha."""


def prepare_references(
    references: Sequence[Reference], settings: Settings | None = None
) -> TrainingTiles:
    """Read the references, and check that there is something to learn from them."""
    if not references:
        raise FewshotError("Give at least one reference: an image and its labels.")
    images = dict.fromkeys(reference.region.image for reference in references)
    channels = _common_channels(list(images))
    view = calibrate(references, settings or Settings.checked({}), channels)

    views: dict[Image, View] = {}
    shown = {}
    labelled_channels = []
    for reference in references:
        raise_if_cancelled()
        region = reference.region
        is_tiled = not region.is_whole_plane
        if region.image not in views:
            image = region.image
            # Of a user's lazy array, a fit reads nothing but the labelled planes.
            is_trusted = not (image.is_at_hand or reference.is_correction)
            views[image] = view.for_image(image, is_tiled=is_tiled, is_one_take=is_trusted)
        sample, inside = view.sample(region, region.shape if is_tiled else None)
        stretched = views[region.image].stretched(sample, region)
        seen = Seen(Tile(*sample, stretched), inside, view.turn(region.image))
        known = on_tile(reference.known, seen, region) & sample.valid
        if known.any():
            shown[reference] = seen
            labels = np.where(known, on_tile(reference.labels, seen, region), 0)
            labelled_channels.append((stretched, labels, known))

    classes = classes_in(labels for _, labels, _ in labelled_channels)
    _check_classes(classes)
    if labelled_channels[0][0].shape[-1] > 3:
        view = replace(view, projection=learn_projection(labelled_channels))
    tiles = []
    for seen, (stretched, labels, known) in zip(shown.values(), labelled_channels, strict=True):
        masks = np.stack([labels == value for value in classes])
        tile = replace(seen.tile, rgb=to_rgb(stretched, view.projection))
        tiles.append(LabelledTile(tile, masks, known))
    if not any((tile.known & ~tile.masks[0]).any() for tile in tiles):
        raise FewshotError(
            "The labels are all foreground, or unknown. "
            "Mark some background or a second class too, to tell the object from."
        )
    scale = typical_scale(list(shown), list(shown.values()))
    return TrainingTiles(tuple(tiles), classes, view, scale, channels)


def _common_channels(images: Sequence[Image]) -> int:
    """Count the references' channels. Grey and RGB may be mixed, and nothing else."""
    named = [image for image in images if image.band_names]
    for image in named:
        check_band_names(image, named[0].band_names)
    counts = [channel_count(image) for image in images]
    if {image.channels for image in images} == {4}:  # One band may happen to be flat.
        return max(counts)
    most = max(counts)
    for image, count in zip(images, counts, strict=True):
        is_picture = count == 1 or (count == 3 and (image.is_rgb or image.channels == 4))
        if len(set(counts)) > 1 and not is_picture:
            other = next(each for each in counts if each != count)
            raise FewshotError(
                f"An image of shape {tuple(image.array.shape)} has {count} channels, "
                f"but other references have {other}."
            )
    return most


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
