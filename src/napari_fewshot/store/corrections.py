"""Take in a mask that another program made or changed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array, Labels
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import as_labels, classes_in, label_dtype
from napari_fewshot.core.region import Region
from napari_fewshot.io.colours import colour_code, colours_to_labels, palette
from napari_fewshot.io.deferred import undeferred
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.formats.volumes import affine_of
from napari_fewshot.io.labels.placing import is_on_map, placed_mask
from napari_fewshot.io.reading import open_image
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import PackedPrediction
from napari_fewshot.store.layout import MaskFile

_WHITES = (255, 65535)


def take_in(
    annotation: Annotation, mask: MaskFile, classes: Sequence[int], *, is_correction: bool
) -> None:
    """Give an annotation a file's labels. A correction is accepted; any other file is only kept."""
    path = mask.file.path
    stored = open_image(path, as_labels=True)
    if mask.plane is None and (affine_of(stored) is not None or is_on_map(stored)):
        stored = _on_the_grid_of(annotation.image, stored, path)
    expected = mask.plane.shape if mask.plane else annotation.image.shape
    if stored.shape != expected:
        raise FewshotError(f"{path} has shape {stored.shape}, but its image has {expected}.")
    units = [mask.plane] if mask.plane else list(annotation.review_units())
    position = () if mask.plane else None

    def values_in_file() -> Iterator[Labels]:
        return (_read(path, stored, unit, position) for unit in units)

    found = classes_in(values_in_file())
    is_white_on_black = len(found) == 1 and found[0] in _WHITES and found[0] not in classes
    if is_white_on_black and len(classes) > 1:
        classes = classes_in(annotation.labels(unit) for unit in units)
        if len(classes) != 1:
            raise FewshotError(
                f"{path} is white on black, which does not say which class it shows. "
                "Save it with the classes' values, or move it away."
            )
    renumbering = class_aliases(found, classes, stored.channels > 1)
    unchanged = []
    for unit, values in zip(units, values_in_file(), strict=True):
        labels = renumbered(values, renumbering)
        # An empty plane among many is unlabelled, but a file of its own says that it is empty.
        is_news = annotation.state(unit) == "new" and len(units) == 1
        if not is_correction:
            annotation.reopen(unit)
            annotation.write(PackedPrediction.of_labels(unit, labels))
            annotation.keep(unit)
        elif is_news or not np.array_equal(labels, annotation.labels(unit)):
            annotation.paint(unit, np.ones(unit.shape, bool), labels)
            annotation.accept(unit)
        else:
            unchanged.append(unit)
    if len(unchanged) == len(units):  # It was only saved again, but is now someone's file.
        for unit in unchanged:
            if not annotation.is_locked(unit):
                annotation.keep(unit)


def class_aliases(values: Sequence[int], classes: Sequence[int], is_colour: bool) -> dict[int, int]:
    """Say which class each value stands for, in a mask that an editor saved in another way.

    An editor may turn our palette into its colours or their greys, or one class into white.
    """
    if not values or set(values) <= set(classes):
        return {}
    if len(classes) == len(values) == 1 and (is_colour or values[0] in _WHITES):
        return {values[0]: classes[0]}
    in_palette = [value for value in classes if value < len(palette())]
    if not in_palette:
        return {}
    colours = palette()[in_palette]
    greys = np.asarray(PIL.Image.fromarray(colours[None]).convert("L"))[0]
    codes = colour_code(colours) if is_colour else greys
    aliases = dict(zip(codes.tolist(), in_palette, strict=True))
    is_unambiguous = len(aliases) == len(in_palette)
    return aliases if is_unambiguous and set(values) <= set(aliases) else {}


def renumbered(values: Array, aliases: dict[int, int]) -> Array:
    """Replace each value by the class that it stands for. Without aliases, nothing changes."""
    if not aliases:
        return values
    labels = np.zeros(values.shape, label_dtype(aliases.values()))
    for value, label in aliases.items():
        labels[values == value] = label
    return labels


def _on_the_grid_of(image: Image, mask: Image, path: Path) -> Image:
    """Place a mask by its header, as an editor may have saved it cropped or in another order."""
    labels = placed_mask(undeferred(image), mask, path).labels
    if tuple(labels.shape) != image.shape:
        return mask
    return Image((labels,), image.label_axes)


def _read(path: Path, stored: Image, unit: Region, position: tuple[int, ...] | None) -> Labels:
    region = Region(stored, unit.position if position is None else position, unit.box)
    with reading(path):
        return as_labels(colours_to_labels(region.read()))
