"""References: the labelled planes that a method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.errors import FewshotError
from napari_fewshot.images.contrast import Picture, Window, render, typical_windows
from napari_fewshot.images.examples import MAX_CLASSES, Example, classes_in
from napari_fewshot.progress import raise_if_cancelled


@dataclass(frozen=True)
class Reference:
    picture: Picture
    masks: NDArray[np.bool_]
    """(classes, height, width); false wherever `known` is."""
    known: NDArray[np.bool_]
    """(height, width). A method learns nothing from the other pixels."""


@dataclass(frozen=True)
class ReferenceSet:
    references: tuple[Reference, ...]
    classes: tuple[int, ...]
    """The label value that each of a reference's masks stands for."""
    windows: tuple[Window, ...]


def collect_references(examples: Sequence[Example], channels: Sequence[int] | None = None) -> ReferenceSet:
    if not examples:
        raise FewshotError("Give at least one reference: an image and its labels.")
    shown = []
    windows: list[tuple[Window, ...]] = []
    # Planes with an object come first, as an empty one's own window would blow up its noise.
    for example in sorted(examples, key=lambda each: not each.labels.any()):
        raise_if_cancelled()
        usual = typical_windows(windows) if windows and not example.labels.any() else ()
        rendering = render(example.image.read(example.index, channels), usual)
        if (known := example.known & rendering.valid).any():
            shown.append((rendering.picture, example.labels * known, known))
            windows += [] if usual else [rendering.windows]

    classes = classes_in([labels for _, labels, _ in shown])
    if not classes:
        raise FewshotError("The references show no object. In scribbles, 1 is background and the classes start at 2.")
    if len(classes) > MAX_CLASSES:
        raise FewshotError(
            f"The labels hold {len(classes)} different values, and the limit is {MAX_CLASSES} classes. "
            "If they number the objects of one class, set the label kind to objects."
        )
    references = tuple(
        Reference(picture, np.stack([labels == value for value in classes]), known) for picture, labels, known in shown
    )
    if not any((reference.known & ~reference.masks[0]).any() for reference in references):
        raise FewshotError("The labels are all foreground. Mark some background too, to tell the object from.")
    return ReferenceSet(references, classes, typical_windows(windows))
