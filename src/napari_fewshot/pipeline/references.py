"""Find the references in what users bring: masks, scribbles, a part, or numbered objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from napari_fewshot.core.arrays import Labels, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import as_labels, classes_in
from napari_fewshot.core.limits import MAX_CLASSES, check_plane_size
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import load

LabelKind = Literal["auto", "classes", "objects", "scribbles", "part"]
LABEL_KINDS: tuple[LabelKind, ...] = get_args(LabelKind)
PARTIAL_KINDS = ("scribbles", "part")

_MIN_OBJECTS = 9
_MAX_PIECES_OF_A_FEW_OBJECTS = 1.2
_MAX_PIECES_OF_MANY_OBJECTS = 2
_MAX_QUARTILE_RATIO = 3
SCRIBBLED_BACKGROUND = 1

LabelledImage = tuple[Image, LazyArray]


@dataclass(frozen=True)
class ReferenceFiles:
    """An image file and its labels' file, from which references can be found again."""

    image: Path
    labels: Path
    kind: LabelKind = "auto"


def find_references(pairs: Sequence[LabelledImage], kind: LabelKind = "auto") -> list[Reference]:
    """Make a reference of each painted plane. A stack's other planes are unknown."""
    if kind not in LABEL_KINDS:
        raise FewshotError(
            f"There is no label_kind {kind!r}. Choose from: {', '.join(LABEL_KINDS)}."
        )
    references = []
    for number, (image, labels) in enumerate(pairs, start=1):
        painted = _painted_planes(image, labels)
        if not painted:
            raise FewshotError(
                f"The labels of reference {number} are empty. Paint the object, or leave it out."
            )
        references += painted
    if kind == "auto" and _are_numbered_objects([reference.labels for reference in references]):
        kind = "objects"
    return [_interpret(reference, kind) for reference in references]


def _painted_planes(image: Image, labels: LazyArray) -> list[Reference]:
    image.check_fits(labels)
    check_plane_size(*image.plane_shape)
    references = []
    for plane in image.planes():
        raise_if_cancelled()
        stored = load(labels, plane.index)
        values = as_labels(stored)
        if values.any():
            references.append(Reference(plane, values, ~np.ma.getmaskarray(stored)))
    return references


def _are_numbered_objects(planes: Sequence[Labels]) -> bool:
    """Tell many values, each in one piece. Organs are so too, but differ far more in size."""
    count = len(classes_in(planes))
    if count < _MIN_OBJECTS:
        return False
    from skimage.measure import label

    areas = np.concatenate([np.unique(plane[plane > 0], return_counts=True)[1] for plane in planes])
    pieces = sum(label(plane, return_num=True)[1] for plane in planes)
    if count > MAX_CLASSES:
        return bool(pieces <= _MAX_PIECES_OF_MANY_OBJECTS * len(areas))
    small, large = np.percentile(areas, [25, 75])
    are_whole = pieces <= _MAX_PIECES_OF_A_FEW_OBJECTS * len(areas)
    return bool(are_whole and large <= _MAX_QUARTILE_RATIO * small)


def _interpret(reference: Reference, kind: LabelKind) -> Reference:
    labels = reference.labels
    if kind == "objects":
        return replace(reference, labels=(labels > 0).astype(np.uint8))
    if kind == "scribbles":
        classes = np.where(labels == SCRIBBLED_BACKGROUND, 0, labels)
        return replace(reference, labels=classes, known=reference.known & (labels > 0))
    if kind == "part":
        rows = np.flatnonzero(labels.any(axis=1))
        columns = np.flatnonzero(labels.any(axis=0))
        in_part = np.zeros_like(reference.known)
        in_part[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
        return replace(reference, known=reference.known & in_part)
    return reference
