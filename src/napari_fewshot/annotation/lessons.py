"""What a refit learns from: the user's references, the accepted planes and the strokes, within fixed bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from napari_fewshot.annotation.record import Record
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.examples import Example, LabelKind, classes_in, find_examples

MOST_ACCEPTED = 12
MOST_EDITED = 4


@dataclass(frozen=True, eq=False)
class Given:
    """A reference that the user brought."""

    image: Planes
    labels: Any
    kind: LabelKind = "auto"
    sheet: Sheet | None = None
    """The image's sheet, if it has one."""


class Lessons:
    """Made on the thread that owns the sheets; the methods may then run on another."""

    def __init__(
        self, given: Sequence[Given], sheets: Iterable[Sheet], *, with_strokes: bool
    ) -> None:
        self._given = given
        records = [(place, place.record) for sheet in sheets for place in sheet.places()]
        self._accepted = sorted(
            (each for each in records if each[1].accepted_at), key=lambda e: e[1].accepted_at
        )
        edited = sorted(
            (each for each in records if each[1].state == "edited"),
            key=lambda each: each[1].edited_at,
        )
        self._edited = edited[-MOST_EDITED:] if with_strokes else []

    def gather(self) -> tuple[list[Example], dict[Place, Example]]:
        """All the examples, and by place those of the user's references that label a whole plane of a sheet."""
        found = find_examples(
            [(each.image, each.labels) for each in self._given], [each.kind for each in self._given]
        )
        sheets = {id(each.image): each.sheet for each in self._given}
        accepted, examples, whole = dict(self._accepted), [], {}
        for example in found:
            sheet = sheets[id(example.image)]
            place = None if sheet is None else Place(sheet, sheet.planes_in(example.index)[0])
            if place not in accepted:  # Else the user has corrected the reference itself.
                examples.append(example)
                if place and example.known.all():
                    whole[place] = example
        for place, record in self._choose_accepted():
            labels = record.labels(place.sheet.plane_shape)
            examples.append(
                Example(
                    place.sheet.read(),
                    place.region,
                    labels,
                    np.ones(labels.shape, bool),
                    record.tile,
                )
            )
        for place, record in self._edited:
            if record.edits:
                known = record.edits.unpack() > 0
                labels = record.labels(known.shape) * known
                examples.append(
                    Example(
                        place.sheet.read(), place.region, labels, known, record.tile or known.shape
                    )
                )
        return examples, whole

    def _choose_accepted(self) -> list[tuple[Place, Record]]:
        """The latest half, and the rest spread over the earlier ones; then one more for each class that they miss."""
        if len(self._accepted) <= MOST_ACCEPTED:
            return self._accepted
        half, count = MOST_ACCEPTED // 2, len(self._accepted)
        chosen = {
            *np.linspace(0, count - half - 1, half).round().astype(int).tolist(),
            *range(count - half, count),
        }
        classes = [_classes_of(record) for _, record in self._accepted]
        shown = {value for number in chosen for value in classes[number]}
        for number in reversed(range(count)):
            if not shown.issuperset(classes[number]):
                chosen.add(number)
                shown.update(classes[number])
        return [self._accepted[number] for number in sorted(chosen)]


@lru_cache(4096)
def _classes_of(record: Record) -> tuple[int, ...]:
    return classes_in([record.labels(record.edits.shape if record.edits else (1, 1))])
