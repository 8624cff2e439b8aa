"""References: the labelled planes that a method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.errors import FewshotError
from napari_fewshot.images.axes import Planes, shape_mismatch
from napari_fewshot.images.contrast import Picture, Window, render, typical_windows
from napari_fewshot.progress import raise_if_cancelled

MAX_CLASSES = 32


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


def collect_references(pairs: Sequence[tuple[Planes, Any]]) -> ReferenceSet:
    """One reference for each painted plane. A stack's other planes are unlabelled, not background."""
    if not pairs:
        raise FewshotError("Give at least one reference: an image and its labels.")
    painted: list[tuple[Picture, NDArray[Any], NDArray[np.bool_]]] = []
    windows = []
    for number, (planes, labels) in enumerate(pairs, start=1):
        if tuple(labels.shape) != planes.shape:
            raise shape_mismatch(tuple(planes.array.shape), tuple(labels.shape))
        found_before = len(painted)
        for index in planes.indices():
            raise_if_cancelled()
            values, known = _read_labels(labels[index])
            if values.any():
                rendering = render(planes.read(index))
                painted.append((rendering.picture, values * rendering.valid, known & rendering.valid))
                windows.append(rendering.windows)
        if not any(values.any() for _, values, _ in painted[found_before:]):
            raise FewshotError(f"The labels of reference {number} are empty. Paint the object, or leave it out.")

    classes = _find_classes([values for _, values, _ in painted])
    references = tuple(
        Reference(picture, np.stack([values == value for value in classes]), known)
        for picture, values, known in painted
        if values.any()
    )
    if not any((reference.known & ~reference.masks[0]).any() for reference in references):
        raise FewshotError("The labels are all foreground. Leave some background at 0 to tell the object from.")
    return ReferenceSet(references, classes, typical_windows(windows))


def _read_labels(plane: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A plane's label values, and where they are known: everywhere but in a masked array's mask."""
    plane = np.asanyarray(plane)
    values = np.ma.filled(plane, 0)
    if values.dtype.kind not in "buif":
        raise FewshotError(f"Labels must be whole numbers, but these hold {values.dtype}.")
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise FewshotError("Labels must be whole numbers, but these hold fractions or NaN.")
    if values.min() < 0:
        raise FewshotError(f"Labels are 0 for background and positive for classes, but these hold {values.min()}.")
    return values, ~np.ma.getmaskarray(plane)


def _find_classes(planes: Sequence[NDArray[Any]]) -> tuple[int, ...]:
    classes = sorted({int(value) for plane in planes for value in np.unique(plane)} - {0})
    if len(classes) > MAX_CLASSES:
        raise FewshotError(
            f"The labels hold {len(classes)} different values, and the limit is {MAX_CLASSES} classes. "
            "If they number the objects of one class, give all the objects the same value (labels > 0)."
        )
    return tuple(classes)
