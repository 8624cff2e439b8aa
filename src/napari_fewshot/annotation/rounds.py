"""One round of the loop: refit, then redo the planes that are not accepted. It runs off the sheets' own thread."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.annotation.advice import Expectation, expect
from napari_fewshot.annotation.lessons import Lessons
from napari_fewshot.annotation.record import Packed, Prediction
from napari_fewshot.annotation.review import review_order
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.examples import Example
from napari_fewshot.predictor import PlaneResult
from napari_fewshot.segmenter import Segmenter

Learn = Callable[[Sequence[Example]], Segmenter]

LONG_RUN = 10


@dataclass(frozen=True)
class Predicted:
    place: Place
    prediction: Prediction
    points: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)


class Round:
    def __init__(
        self, learn: Learn, lessons: Lessons, sheets: Sequence[Sheet], *, estimates: bool = False
    ) -> None:
        """With `estimates`, a long round says how well it expects to do, as soon as the plane in view is done."""
        self._learn, self._lessons, self._estimates = learn, lessons, estimates
        self._order = review_order(sheets)
        self.in_view: Place | None = None
        """This plane goes next. It may be set at any time."""
        self.done = 0
        self._tile: tuple[int, int] | None = None
        self.failures: dict[Sheet, str] = {}

    def run(self) -> Iterator[Segmenter | Expectation | Predicted]:
        examples, whole = self._lessons.gather()
        yield (segmenter := self._learn(examples))
        waiting = dict.fromkeys(self._order)
        for place, example in whole.items():
            if waiting.pop(place, False) is None:
                yield Predicted(place, Prediction(Packed.of(example.labels), is_reference=True))
        waiting = {place: None for place in waiting if not place.record.accepted_at}

        total, work = len(waiting), self._take(waiting, segmenter)
        report("Segmenting", 0, total)
        while batch := list(islice(work, segmenter.predictor.device.batch_size)):
            indices = [(number, place.region) for number, (place, _) in enumerate(batch)]
            for result in segmenter.predictor.predict_planes(
                [image for _, image in batch], indices
            ):
                self.done, self._tile = self.done + 1, result.tile or self._tile
                yield Predicted(batch[result.image][0], _prediction(result), result.points)
                report("Segmenting", self.done, total)
            if self._estimates and total >= LONG_RUN:
                self._estimates = False
                yield expect(examples, self._learn)

    def summary(self, was_cancelled: bool) -> str:
        planes = "1 plane" if self.done == 1 else f"{self.done} planes"
        tiles = f", large ones in tiles of {self._tile[0]} x {self._tile[1]}" if self._tile else ""
        failures = (
            f" Left out {len(self.failures)}: {next(iter(self.failures.values()))}"
            if self.failures
            else ""
        )
        return (
            f"Cancelled after {planes}." if was_cancelled else f"Done: {planes} segmented{tiles}."
        ) + failures

    def _take(
        self, waiting: dict[Place, Any], segmenter: Segmenter
    ) -> Iterator[tuple[Place, Planes]]:
        """One image that cannot be used does not stop the rest."""
        while waiting:
            in_view = self.in_view
            place = in_view if in_view is not None and in_view in waiting else next(iter(waiting))
            del waiting[place]
            if (
                place.sheet.is_wanted
                and not place.record.accepted_at
                and place.sheet not in self.failures
            ):
                try:
                    segmenter.check(image := place.sheet.read())
                except FewshotError as error:
                    self.failures[place.sheet] = f"{place.sheet.name}: {error}"
                else:
                    yield place, image


def _prediction(result: PlaneResult) -> Prediction:
    uncertainty = np.rint(30 / (1 + np.exp(result.margins.clip(max=50))))
    return Prediction(
        Packed.of(result.labels), result.doubt, Packed.of(uncertainty), tile=result.tile
    )
