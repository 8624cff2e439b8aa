"""References: the labelled planes that a method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.images.contrast import (
    Window,
    in_colour,
    needs_mixing,
    stretch_channels,
    typical_windows,
)
from napari_fewshot.images.examples import MAX_CLASSES, Example, classes_in
from napari_fewshot.images.mixing import Mixing, learn_mixing


@dataclass(frozen=True)
class ReferenceSet:
    references: tuple[LabelledTile, ...]
    classes: tuple[int, ...]
    """The label value that each of a reference's masks stands for."""
    windows: tuple[Window, ...]
    mixing: Mixing | None


def collect_references(
    examples: Sequence[Example], channels: Sequence[int] | None = None
) -> ReferenceSet:
    if not examples:
        raise FewshotError("Give at least one reference: an image and its labels.")
    is_mixed = any(
        each.image.channels > 3 and needs_mixing(each.image.read(each.index, channels))
        for each in examples
    )
    shown = []
    sources = []
    windows: list[tuple[Window, ...]] = []
    # Planes with an object come first, as an empty one's own window would blow up its noise.
    for example in sorted(examples, key=lambda each: not each.labels.any()):
        raise_if_cancelled()
        usual = typical_windows(windows) if windows and not example.labels.any() else ()
        stretched = stretch_channels(
            example.image.read(example.index, channels), usual, keep_all=is_mixed
        )
        if (known := example.known & stretched.valid).any():
            shown.append((stretched.channels, example.labels * known, known))
            sources.append(stretched)
            windows += [] if usual else [stretched.windows]

    classes = classes_in([labels for _, labels, _ in shown])
    if not classes:
        raise FewshotError(
            "The references show no object. In scribbles, 1 is background and the classes start at 2."
        )
    if len(classes) > MAX_CLASSES:
        raise FewshotError(
            f"The labels hold {len(classes)} different values, and the limit is {MAX_CLASSES} classes. "
            "If they number the objects of one class, set the label kind to objects."
        )
    is_mixed = (
        is_mixed and len({bands.shape[-1] for bands, _, _ in shown}) == 1
    )  # Not for RGB beside RGBA.
    mixing = learn_mixing(shown) if is_mixed else None
    references = tuple(
        LabelledTile(
            Tile(each.pixels, each.valid, in_colour(bands, mixing)),
            np.stack([labels == value for value in classes]),
            known,
        )
        for each, (bands, labels, known) in zip(sources, shown, strict=True)
    )
    if not any((reference.known & ~reference.masks[0]).any() for reference in references):
        raise FewshotError(
            "The labels are all foreground. Mark some background too, to tell the object from."
        )
    return ReferenceSet(references, classes, typical_windows(windows), mixing)
