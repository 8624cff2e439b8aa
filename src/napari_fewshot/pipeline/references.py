"""Find the references in what users bring: masks, scribbles, a part, or numbered objects."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.labels import as_labels, classes_in, label_dtype
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import LabelledImage, Reference
from napari_fewshot.core.region import Box, load
from napari_fewshot.io.labels.conventions import soft_edges_guess, with_one_background
from napari_fewshot.io.soft_edges import hardened
from napari_fewshot.pipeline.numbered_objects import judge_values
from napari_fewshot.pipeline.painted_planes import find_crossing_planes, on_planes
from napari_fewshot.pipeline.slides import references_in_windows

LabelKind = Literal["auto", "classes", "objects", "sparse", "scribbles", "part"]
LABEL_KINDS: tuple[LabelKind, ...] = get_args(LabelKind)
PARTIAL_KINDS = ("sparse", "scribbles", "part")
SCRIBBLED_BACKGROUND = 1

_MIN_CLASSES_TO_MENTION_OBJECTS = 3
_CROSSING = Guess("The labels lie on planes that cross one another, and the rest is unlabelled")


@dataclass(frozen=True)
class ReferenceFiles:
    """An image file and its labels' file, from which references can be found again."""

    image: Path
    labels: Path
    kind: LabelKind = "auto"
    class_field: str | None = None


class Interpretation(NamedTuple):
    """The references in some labelled images, and what was taken for what."""

    references: Sequence[Reference]
    class_names: Mapping[int, str] = {}
    guesses: tuple[Guess, ...] = ()
    guides: Iterable[Reference] = ()
    """Further labels, which steer the walks through their stacks but do not teach the method."""


def find_references(
    pairs: Sequence[LabelledImage], kind: LabelKind = "auto", names: Mapping[int, str] | None = None
) -> Interpretation:
    """Make a reference of each painted plane. A stack's other planes are unknown.

    Values that the user has given `names` are classes, however alike they look.
    """
    if kind not in LABEL_KINDS:
        raise FewshotError(
            f"There is no label_kind {kind!r}. Choose from: {', '.join(LABEL_KINDS)}."
        )
    references = []
    class_names: dict[int, str] = {}
    guesses: list[Guess] = []
    crossed = set()
    for number, pair in enumerate(with_one_background(pairs), start=1):
        if kind != "classes" and not pair.guesses:
            pair = _with_hard_edges(pair)
        if kind not in PARTIAL_KINDS and (crossing := find_crossing_planes(pair)):
            is_known = on_planes(crossing, pair.image.shape)
            labels = np.ma.masked_where(~is_known, load(pair.labels, (slice(None),)), copy=False)
            pair = replace(pair, labels=labels, guesses=(*pair.guesses, _CROSSING))
            crossed.add(pair.image)
        painted = _painted_planes(pair, with_empty=pair.image in crossed)
        if not painted:
            raise FewshotError(
                f"The labels of reference {number} are empty. Paint the object, or leave it out."
            )
        references += _with_common_labels(painted, pair.class_names, class_names)
        guesses += pair.guesses
    is_named = len({**class_names, **(names or {})}) > 1
    if kind == "auto" and not is_named:
        kind, guess = _guess_kind(references)
        guesses += [guess] if guess else []
    references = [_interpret(reference, kind) for reference in references]
    if kind == "objects":
        class_names = {1: next(iter(class_names.values()))} if len(class_names) == 1 else {}
    # Beside whole planes, the lines that crossing ones leave would teach the method little.
    whole = {each.region.image for each in references if each.is_complete} & crossed
    guides = [each for each in references if each.region.image in whole and not each.is_complete]
    references = [each for each in references if each not in guides]
    return Interpretation(references, class_names, tuple(dict.fromkeys(guesses)), guides)


def _with_hard_edges(pair: LabelledImage) -> LabelledImage:
    is_plain = type(pair.labels) is np.ndarray and pair.labels.ndim == 2
    hard = hardened(np.asarray(pair.labels)) if is_plain and not pair.class_names else None
    return pair if hard is None else replace(pair, labels=hard, guesses=(soft_edges_guess(),))


def _painted_planes(pair: LabelledImage, *, with_empty: bool) -> list[Reference]:
    image = pair.image
    image.check_fits(pair.labels)
    references = []
    for plane in image.planes():
        raise_if_cancelled()
        if math.prod(image.plane_shape) > MAX_PLANE_PIXELS:
            references += references_in_windows(plane, pair.labels)
            continue
        stored = load(pair.labels, plane.index)
        values = as_labels(stored)
        if with_empty or values.any():
            references.append(Reference(plane, values, ~np.ma.getmaskarray(stored)))
    # In the patient's order, as a fit draws random samples from one plane after the other.
    return references[::-1] if any(image.runs_backwards) else references


def _with_common_labels(
    references: list[Reference], own: Mapping[int, str], common: dict[int, str]
) -> list[Reference]:
    """Give a named class the label that it has in earlier references, and add new names."""
    changes = {}
    for label, name in own.items():
        earlier = [value for value, other in common.items() if other == name]
        if earlier and label not in earlier and list(own.values()).count(name) == 1:
            changes[label] = earlier[0]
        elif not earlier and label in common:
            changes[label] = max(*common, *own) + 1
        common[changes.get(label, label)] = name
    if not changes:
        return references
    renumbered = []
    for reference in references:
        labels = reference.labels.astype(label_dtype([*common, int(reference.labels.max())]))
        for old, new in changes.items():
            labels[reference.labels == old] = new
        renumbered.append(replace(reference, labels=labels))
    return renumbered


def _guess_kind(references: Sequence[Reference]) -> tuple[LabelKind, Guess | None]:
    verdict = judge_values(references)
    if verdict == "unclear":
        raise FewshotError(
            "The labels' three values look alike, so they may be three objects of one class or "
            "three classes. Say which with the label kind: objects, or classes."
        )
    count = len(classes_in(reference.labels for reference in references))
    if verdict == "objects":
        text = f"The {count} values look alike, and number the objects of one class"
        return "objects", Guess(text, "label_kind", "classes")
    if count >= _MIN_CLASSES_TO_MENTION_OBJECTS:
        return "classes", Guess("Each value is a class", "label_kind", "objects")
    return "classes", None


def _interpret(reference: Reference, kind: LabelKind) -> Reference:
    labels = reference.labels
    if kind == "objects":
        return replace(reference, labels=(labels > 0).astype(np.uint8))
    if kind == "sparse":
        return replace(reference, known=reference.known & (labels > 0))
    if kind == "scribbles":
        classes = np.where(labels == SCRIBBLED_BACKGROUND, 0, labels)
        return replace(reference, labels=classes, known=reference.known & (labels > 0))
    if kind == "part":
        in_part = np.zeros_like(reference.known)
        in_part[Box.around(labels > 0).slices] = True
        return replace(reference, known=reference.known & in_part)
    return reference
