"""Examples: the labelled planes in what users bring, be it masks, scribbles, a labelled part or numbered objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.images.axes import Index, Planes, check_plane_size

LabelKind = Literal["auto", "classes", "objects", "scribbles", "part"]
LABEL_KINDS: tuple[LabelKind, ...] = get_args(LabelKind)
PARTIAL_KINDS = ("scribbles", "part")

MAX_CLASSES = 32
_FEWEST_OBJECTS = 9


@dataclass(frozen=True, eq=False)
class Example:
    image: Planes
    index: Index
    labels: NDArray[Any]
    """(height, width): 0 for background, and wherever `known` is false."""
    known: NDArray[np.bool_]
    tile: tuple[int, int] | None = None
    """The size of the tiles in which it is seen, or its own to be seen whole. With None, its labels decide."""


def find_examples(pairs: Sequence[tuple[Planes, Any]], kinds: Sequence[LabelKind]) -> list[Example]:
    """One example for each painted plane. A stack's other planes are unlabelled, not background."""
    if unknown := set(kinds).difference(LABEL_KINDS):
        raise FewshotError(
            f"There is no label_kind {unknown.pop()!r}. Choose from: {', '.join(LABEL_KINDS)}."
        )
    painted = [
        (example, kind)
        for number, ((image, labels), kind) in enumerate(zip(pairs, kinds, strict=True), start=1)
        for example in _painted_planes(image, labels, number)
    ]
    guess: LabelKind = (
        "objects"
        if _number_objects([e.labels for e, kind in painted if kind == "auto"])
        else "classes"
    )
    return [_interpret(example, guess if kind == "auto" else kind) for example, kind in painted]


def classes_in(planes: Sequence[NDArray[Any]]) -> tuple[int, ...]:
    return tuple(sorted({int(value) for plane in planes for value in np.unique(plane[plane > 0])}))


def _painted_planes(image: Planes, labels: Any, number: int) -> list[Example]:
    image.check_fits(labels)
    check_plane_size(*image.plane_shape)
    examples = []
    for index in image.indices():
        raise_if_cancelled()
        plane = np.asanyarray(labels[index])
        if (values := whole_numbers(np.ma.filled(plane, 0))).any():
            examples.append(Example(image, index, values, ~np.ma.getmaskarray(plane)))
    if not examples:
        raise FewshotError(
            f"The labels of reference {number} are empty. Paint the object, or leave it out."
        )
    return examples


def whole_numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "buif":
        raise FewshotError(f"Labels must be whole numbers, but these hold {values.dtype}.")
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise FewshotError("Labels must be whole numbers, but these hold fractions or NaN.")
    if values.min() < 0:
        raise FewshotError(
            f"Labels are 0 for background and positive for classes, but these hold {values.min()}."
        )
    return values.astype(np.min_scalar_type(int(values.max())), copy=False)


def _number_objects(planes: Sequence[NDArray[Any]]) -> bool:
    """Many values, each in one piece. Organs are like that too, but they differ far more in size than cells do."""
    count = len(classes_in(planes))
    if count < _FEWEST_OBJECTS:
        return False
    from skimage.measure import label

    areas = np.concatenate([np.unique(plane[plane > 0], return_counts=True)[1] for plane in planes])
    pieces = sum(label(plane, return_num=True)[1] for plane in planes)
    small, large = np.percentile(areas, [25, 75])
    if count > MAX_CLASSES:
        return bool(pieces <= 2 * len(areas))
    return bool(pieces <= 1.2 * len(areas) and large <= 3 * small)


def _interpret(example: Example, kind: LabelKind) -> Example:
    labels, known = example.labels, example.known
    if kind == "objects":
        return replace(example, labels=(labels > 0).astype(np.uint8))
    if kind == "scribbles":
        return replace(example, labels=labels * (labels > 1), known=known & (labels > 0))
    if kind == "part":
        rows, columns = np.flatnonzero(labels.any(1)), np.flatnonzero(labels.any(0))
        box = np.zeros_like(known)
        box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
        return replace(example, known=known & box)
    return example
