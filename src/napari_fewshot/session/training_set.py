"""What a refit learns from: the user's references, what is accepted, and the latest strokes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.reference import LabelledImage, Reference
from napari_fewshot.core.region import Region
from napari_fewshot.pipeline.painted_planes import cut_as_painted
from napari_fewshot.pipeline.references import Interpretation, LabelKind, find_references
from napari_fewshot.pipeline.stack_labels import can_be_followed
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import Block
from napari_fewshot.store.label_map import LabelMap

MAX_ACCEPTED = 12
MAX_EDITED = 4

Given = LabelledImage | Callable[[], LabelledImage]
"""A reference, or the work of reading one, which is left to the worker thread."""


class _Unit(NamedTuple):
    """A plane or a block that the user has worked on."""

    labels: LabelMap
    region: Region
    time: int


class TrainingSet:
    """A snapshot of the references and corrections that a refit learns from.

    Make it on the thread that owns the annotations. It can then be read on any other.
    """

    def __init__(
        self,
        given: Sequence[Given],
        kind: LabelKind,
        class_names: Mapping[int, str],
        annotations: Iterable[Annotation],
        *,
        with_strokes: bool,
    ) -> None:
        self._given = given
        self._kind = kind
        self._class_names = dict(class_names)
        self._accepted: list[_Unit] = []
        self._edited: list[_Unit] = []
        self._with_strokes = with_strokes
        for annotation in annotations:
            if not annotation.is_corrected:
                continue
            labels = annotation.snapshot()
            for region in labels.review_units():
                blocks = labels.blocks_in(region)
                state = labels.state(region)
                if state == "accepted":
                    self._accepted.append(_Unit(labels, region, blocks[0].accepted_at))
                elif state == "edited":
                    time = max(block.edited_at for block in blocks)
                    self._edited.append(_Unit(labels, region, time))
        self._accepted.sort(key=lambda unit: unit.time)
        self._edited.sort(key=lambda unit: unit.time)

    @property
    def latest(self) -> Region | None:
        """The region that the user worked on last."""
        units = [*self._accepted, *self._edited]
        return max(units, key=lambda unit: unit.time).region if units else None

    def accepted_too_early(self) -> dict[int, list[Region]]:
        """If the last accepted plane adds a class, list its stack's planes accepted before it."""
        if not self._accepted:
            return {}
        *others, last = self._accepted
        earlier = [unit for unit in others if unit.region.image is last.region.image]
        new = _classes_of(last).difference(*map(_classes_of, earlier))
        new -= set(classes_in(each.labels for each in self.interpretation.references))
        return {label: [unit.region for unit in earlier] for label in sorted(new) if earlier}

    @cached_property
    def interpretation(self) -> Interpretation:
        """The user's own references, and what was taken for what."""
        pairs = [pair() if callable(pair) else pair for pair in self._given]
        # The viewer's axes may have been rolled since the labels were painted.
        corrected = {unit.region.image for unit in (*self._accepted, *self._edited)}
        pairs = [pair if pair.image in corrected else cut_as_painted(pair) for pair in pairs]
        return find_references(pairs, self._kind, self._class_names)

    def given_references(self) -> list[Reference]:
        """List the user's own references, but for those that they have since corrected."""
        accepted = {unit.region for unit in self._accepted}
        references = self.interpretation.references
        return [reference for reference in references if reference.region not in accepted]

    def corrections(self) -> list[Reference]:
        """List a bounded number of accepted regions, and then of edited ones."""
        return [_reference(unit) for unit in self._taught]

    def guides(self) -> Iterator[Reference]:
        """Yield all other labels of stacks. They cost a fit little, and steer the walks."""
        yield from self.interpretation.guides
        taught = {unit.region for unit in self._taught}
        for unit in (*self._accepted, *self._edited):
            if unit.region not in taught and can_be_followed(unit.region.image):
                yield _reference(unit)

    @cached_property
    def _taught(self) -> list[_Unit]:
        # Rolling the axes turns an accepted plane into edits that cover it.
        covered = [unit for unit in self._edited if unit.labels.by_hand(unit.region).all()]
        strokes = self._edited[-MAX_EDITED:] if self._with_strokes else []
        older = [unit for unit in covered[-MAX_EDITED:] if unit not in strokes]
        return [*self._choose_accepted(), *older, *strokes]

    def _choose_accepted(self) -> list[_Unit]:
        """Take the latest, some spread over the rest, and one for each class that those miss."""
        count = len(self._accepted)
        if count <= MAX_ACCEPTED:
            return self._accepted
        half = MAX_ACCEPTED // 2
        chosen = set(np.linspace(0, count - half - 1, half).round().astype(int).tolist())
        chosen.update(range(count - half, count))
        classes = [_classes_of(unit) for unit in self._accepted]
        shown = {value for number in chosen for value in classes[number]}
        for number in reversed(range(count)):
            if not shown >= classes[number]:
                chosen.add(number)
                shown |= classes[number]
        return [self._accepted[number] for number in sorted(chosen)]


def _reference(unit: _Unit) -> Reference:
    """Learn from a region at the scale at which it was predicted."""
    labels = unit.labels
    region = unit.region.grown_to(labels.tile_shape or (1, 1))
    known = labels.accepted(region) | labels.by_hand(region)
    values = np.where(known, labels.labels(region), 0)
    is_first_label = labels.doubt(unit.region) is None and labels.state(unit.region) == "accepted"
    tile_shape = None if is_first_label else labels.tile_shape or region.shape
    return Reference(region, values, known, tile_shape, is_correction=True)


def _classes_of(unit: _Unit) -> set[int]:
    blocks = zip(unit.labels.blocks_in(unit.region), unit.region.block_boxes(), strict=True)
    return {value for block, box in blocks for value in _classes_in_block(block, box.shape)}


@lru_cache(4096)
def _classes_in_block(block: Block, shape: PlaneShape) -> tuple[int, ...]:
    return classes_in([block.labels(shape)])
