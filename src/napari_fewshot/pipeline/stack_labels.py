"""Work out, at a fit, what is to be followed through stacks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import NamedArrays
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.reference import Reference
from napari_fewshot.features.padding import valid_pixels
from napari_fewshot.features.sampling import spread_evenly
from napari_fewshot.features.view import View
from napari_fewshot.following.continuity import find_course
from napari_fewshot.following.labelled_stack import LabelledStack, keep_labels
from napari_fewshot.following.structures import Structure, is_population, unpainted_planes

MAX_FOLLOWED_PIXELS = 2048**2
"""A larger plane is segmented block by block."""

_MAX_EMPTY_REFERENCES = 16

_FOLLOWED = Guess("The labels are followed from plane to plane", "follow", "off")
_UNRELATED = Guess(
    "The stack's planes look unrelated, so each is segmented by itself", "follow", "always"
)
_POPULATION = Guess(
    "Where a class has many objects, they are looked for on every plane", "follow", "always"
)
LABELLED_THROUGHOUT = Guess(
    "The volume is labelled throughout, so its unpainted planes are empty", "follow", "off"
)


class StackLabels(NamedTuple):
    """What a segmenter keeps, to follow its classes."""

    structures: dict[int, Structure]
    """The classes that are followed, by label."""
    stacks: tuple[LabelledStack, ...]
    arrays: NamedArrays
    guesses: tuple[Guess, ...]


NOTHING_TO_FOLLOW = StackLabels({}, (), {}, ())


def can_be_followed(image: Image) -> bool:
    """Tell whether an image is a stack, of planes that are small enough."""
    return image.plane_count > 1 and math.prod(image.plane_shape) <= MAX_FOLLOWED_PIXELS


def _with_padding_known(reference: Reference) -> Reference:
    """Complete the labels of a stack's plane, if they leave out only pixels without data."""
    region = reference.region
    if reference.is_complete or not (region.is_whole_plane and can_be_followed(region.image)):
        return reference
    if (valid_pixels(region.read()) & ~reference.known).any():
        return reference
    labels = np.where(reference.known, reference.labels, 0)
    return replace(reference, labels=labels, known=np.ones_like(reference.known))


def empty_references(references: Sequence[Reference]) -> list[Reference]:
    """Make references of some of the unpainted planes of each volume that is labelled throughout.

    They teach where the classes are absent. The planes next to the labels are among them.
    """
    empty = []
    own = [_with_padding_known(each) for each in references if not each.is_correction]
    for image, painted in _complete_planes(own).items():
        is_time = any(axis.name == "t" for axis in image.axes)
        if is_time or image.plane_count not in image.stack_shape:
            continue
        indices = unpainted_planes(painted, image.plane_count)
        if not indices or not find_course(image, View(), [painted[0].region]):
            continue
        chosen = {indices[number] for number in spread_evenly(len(indices), _MAX_EMPTY_REFERENCES)}
        numbers = [reference.region.plane_number for reference in painted]
        chosen |= {min(numbers) - 1, max(numbers) + 1} & set(indices)
        planes = [plane for number, plane in enumerate(image.planes()) if number in chosen]
        # In the patient's order, as a fit draws random samples from one plane after the other.
        planes.sort(key=lambda plane: image.in_order(plane.position))
        taken = {reference.region for reference in references}
        nothing = np.zeros(image.plane_shape, np.uint8)
        everywhere = np.ones(image.plane_shape, bool)
        empty += [Reference(plane, nothing, everywhere) for plane in planes if plane not in taken]
    return empty


def find_stack_labels(
    references: Sequence[Reference], guides: Iterable[Reference], view: View, *, is_forced: bool
) -> StackLabels:
    """Decide which classes are followed, and keep their stacks' labels.

    `guides` are further labels of these stacks, which the method does not learn from.
    """
    references = [_with_padding_known(each) for each in references]
    guesses = []
    by_image = {}
    for image, complete in _complete_planes(references).items():
        labelled = [reference.region for reference in complete]
        # Of a user's lazy array, a fit reads only the labelled planes. A run will look into it.
        if not image.is_at_hand or find_course(image, view, labelled, is_forced=is_forced):
            by_image[image] = complete
        else:
            guesses.append(_UNRELATED)

    complete = list(chain.from_iterable(by_image.values()))
    structures = {}
    for label in classes_in(reference.labels for reference in complete):
        if is_forced or not is_population(complete, label, view):
            structures[label] = Structure.of(list(by_image.values()), label)
            guesses += [] if is_forced else [_FOLLOWED]
        else:
            guesses.append(_POPULATION)
    guesses = list(dict.fromkeys(guesses))
    if not structures:
        return NOTHING_TO_FOLLOW._replace(guesses=tuple(guesses))
    whole_planes = (
        reference
        for reference in chain(references, guides)
        if reference.region.is_whole_plane and can_be_followed(reference.region.image)
    )
    stacks, arrays = keep_labels(whole_planes, view)
    return StackLabels(structures, tuple(stacks.values()), arrays, tuple(guesses))


def _complete_planes(references: Sequence[Reference]) -> dict[Image, list[Reference]]:
    """Group the planes of stacks that are labelled all over."""
    by_image: dict[Image, list[Reference]] = {}
    for reference in references:
        region = reference.region
        if can_be_followed(region.image) and region.is_whole_plane and reference.is_complete:
            by_image.setdefault(region.image, []).append(reference)
    return by_image
