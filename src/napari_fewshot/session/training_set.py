"""What a refit learns from: the user's references, what is accepted, and the latest strokes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.reference import LabelledImage, Reference
from napari_fewshot.core.region import Region
from napari_fewshot.pipeline.references import Interpretation, LabelKind, find_references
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
        edited: list[_Unit] = []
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
                    edited.append(_Unit(labels, region, max(block.edited_at for block in blocks)))
        self._accepted.sort(key=lambda unit: unit.time)
        edited.sort(key=lambda unit: unit.time)
        self._edited = edited[-MAX_EDITED:] if with_strokes else []

    @cached_property
    def interpretation(self) -> Interpretation:
        """The user's own references, and what was taken for what."""
        pairs = [pair() if callable(pair) else pair for pair in self._given]
        return find_references(pairs, self._kind, self._class_names)

    def given_references(self) -> list[Reference]:
        """List the user's own references, but for those that they have since corrected."""
        accepted = {unit.region for unit in self._accepted}
        references = self.interpretation.references
        return [reference for reference in references if reference.region not in accepted]

    def corrections(self) -> list[Reference]:
        """List a bounded number of accepted regions, and then of edited ones."""
        return [_reference(unit) for unit in (*self._choose_accepted(), *self._edited)]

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
