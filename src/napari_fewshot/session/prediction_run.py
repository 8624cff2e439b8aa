"""One round of the loop: refit, then redo all that is not accepted. It runs on a worker thread."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from napari_fewshot.core.arrays import Array, PlaneShape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.progress import report
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Box, Region
from napari_fewshot.pipeline.run import Pipeline
from napari_fewshot.pipeline.segmenter import Segmenter
from napari_fewshot.session.cross_validation import Estimate, Fit, cross_validate
from napari_fewshot.session.review import review_order
from napari_fewshot.session.training_set import TrainingSet
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import PackedPrediction

MIN_UNITS_FOR_AN_ESTIMATE = 10
MAX_CACHED_BLOCKS = 40


@dataclass(frozen=True)
class Segmented:
    """A region's new labels."""

    prediction: PackedPrediction
    points: Mapping[str, Array] = field(default_factory=dict)


@dataclass
class _Count:
    """A plane's units of work."""

    total: int
    done: int = 0


class PredictionRun:
    """One refit, and the predictions that follow from it.

    Make it on the thread that owns the annotations, and call `run` on any other.
    """

    def __init__(
        self,
        fit: Fit,
        training_set: TrainingSet,
        targets: Sequence[Annotation],
        segmenter: Segmenter | None = None,
        *,
        estimates: bool = False,
    ) -> None:
        """With a `segmenter`, `fit` serves only the estimate, which a long run can give."""
        self._fit = fit
        self._training_set = training_set
        self._segmenter = segmenter
        self._estimates = estimates
        self._targets = {annotation.image: annotation for annotation in targets}
        self._waiting: dict[Region, dict[Region, None] | None] = {
            item.region.plane: None for item in review_order(targets)
        }
        """Each plane with its units of work that are left, once those are known."""
        self._unit_counts: dict[Region, _Count] = {}
        self._tile_shape: PlaneShape | None = None
        self._planes_done = 0
        self._failures: dict[Image, str] = {}
        self._accepted_too_early: dict[int, list[Region]] = {}
        self.in_view: Region | None = None
        """This goes next. It may be set at any time."""
        self.reached: set[Annotation] = set()
        """The owner notes here which annotations have had a result."""

    def drop(self, annotation: Annotation) -> None:
        """Skip the rest of an image. This may be called at any time."""
        self._targets.pop(annotation.image, None)

    def run(self) -> Iterator[Segmenter | Estimate | Segmented]:
        """Yield the segmenter, and then each result. The estimate follows the first of them."""
        given = self._training_set.given_references()
        references = given + self._training_set.corrections()
        segmenter = self._segmenter or self._fit(references)
        yield segmenter
        for reference in given:
            if reference.is_complete and reference.region in self._waiting:
                del self._waiting[reference.region]
                yield Segmented(
                    PackedPrediction.of_labels(
                        reference.region, reference.labels, is_reference=True
                    )
                )
        self._waiting = {plane: None for plane in self._waiting if self._is_open(plane)}

        if segmenter.predictor.header.structures and references:
            self._accepted_too_early = self._training_set.accepted_too_early()
            # Leaving out a plane that walks start or end on says nothing of those between them.
            self._estimates = False
            self._put_neighbours_first(self._training_set.latest or references[0].region)

        total = len(self._waiting)
        report("Segmenting", 0, total)
        pipeline = segmenter.pipeline()
        for prediction in _sparing_the_cache(pipeline.run(self._units(segmenter, pipeline))):
            self._tile_shape = prediction.tile_shape or self._tile_shape
            count = self._unit_counts[prediction.region.plane]
            count.done += 1
            if count.done == count.total:
                self._planes_done += 1
            packed = PackedPrediction.of(_with_known_labels(prediction, given))
            yield Segmented(packed, prediction.points)
            if count.total > 1:
                report("Segmenting blocks", count.done, count.total)
            else:
                report("Segmenting", self._planes_done, total)
            if self._estimates and max(total, count.total) >= MIN_UNITS_FOR_AN_ESTIMATE:
                self._estimates = False
                yield cross_validate(references, self._fit)

    def summary(self, was_cancelled: bool) -> str:
        """Say what was done."""
        planes = "1 plane" if self._planes_done == 1 else f"{self._planes_done} planes"
        if was_cancelled:
            text = f"Cancelled after {planes}."
        elif self._tile_shape:
            height, width = self._tile_shape
            text = f"Done: {planes} segmented, large ones in tiles of {height} x {width}."
        else:
            text = f"Done: {planes} segmented."
        for label, early in self._accepted_too_early.items():
            numbers = ", ".join(map(str, sorted(plane.plane_number for plane in early)))
            text += (
                f" Label {label} ends at the planes that you accepted without it: {numbers}."
                " If it is on one, add it there."
            )
        if self._failures:
            text += f" Left out {len(self._failures)}: {next(iter(self._failures.values()))}"
        return text

    def _put_neighbours_first(self, labelled: Region) -> None:
        """Begin next to the newest label, where it changes most, and where a walk begins."""

        def distance(plane: Region) -> float:
            if plane.image is not labelled.image:
                return math.inf
            return math.dist(plane.position, labelled.position)

        self._waiting = dict.fromkeys(sorted(self._waiting, key=distance))

    def _is_open(self, region: Region) -> bool:
        annotation = self._targets.get(region.image)
        return annotation is not None and not annotation.is_locked(region)

    def _units(self, segmenter: Segmenter, pipeline: Pipeline) -> Iterator[Region]:
        """Yield the work in the order of review, but what is in view first."""
        while self._waiting:
            in_view = self.in_view
            plane = next(iter(self._waiting))
            if in_view and in_view.plane in self._waiting:
                plane = in_view.plane
            units = self._waiting[plane]
            if units is None:
                units = dict.fromkeys(self._split(plane, segmenter, pipeline))
                self._waiting[plane] = units
                self._unit_counts[plane] = _Count(len(units))
            if not units or not self._is_open(plane):
                del self._waiting[plane]
                continue
            unit = in_view if in_view and in_view in units else next(iter(units))
            del units[unit]
            yield unit

    def _split(self, plane: Region, segmenter: Segmenter, pipeline: Pipeline) -> list[Region]:
        """List a plane's open units. An image that cannot be used does not stop the rest."""
        annotation = self._targets.get(plane.image)
        if annotation is None or plane.image in self._failures:
            return []
        try:
            segmenter.check(plane.image)
            if plane.image.source:  # Its file may be damaged, and this opens it.
                plane.with_box(Box(0, 0, 1, 1)).read()
            units = pipeline.split(plane)
        except FewshotError as error:
            self._failures[plane.image] = f"{annotation.name}: {error}"
            return []
        return [unit for unit in units if not annotation.is_locked(unit)]


def _with_known_labels(prediction: Prediction, references: Sequence[Reference]) -> Prediction:
    """Put the user's own labels over a prediction, where they have labelled a part of it."""
    region = prediction.region
    for reference in references:
        shared = reference.region.box.intersection(region.box)
        if shared and reference.region.plane == region.plane:
            inside = shared.relative_to(reference.region.box).slices
            known = reference.known[inside]
            highest = int(max(prediction.labels.max(), reference.labels[inside].max()))
            labels = prediction.labels.astype(label_dtype([highest]))
            labels[shared.relative_to(region.box).slices][known] = reference.labels[inside][known]
            prediction = replace(prediction, labels=labels)
    return prediction


def _sparing_the_cache(predictions: Iterator[Prediction]) -> Iterator[Prediction]:
    """Cache only the first blocks' embeddings. A whole scene's would push out the references'."""
    from napari_fewshot.features.cache import without_caching

    blocks = 0
    while True:
        with without_caching() if blocks >= MAX_CACHED_BLOCKS else nullcontext():
            prediction = next(predictions, None)
        if prediction is None:
            return
        if not prediction.region.is_whole_plane:
            blocks += 1
        yield prediction
