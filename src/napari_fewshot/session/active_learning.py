"""Suggest what to label first: the few regions that best stand for all the others."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from napari_fewshot.core.arrays import Floats
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import Region
from napari_fewshot.features.view import View
from napari_fewshot.pipeline.predictor import resolve_settings
from napari_fewshot.session.cross_validation import Estimate, Fit, cross_validate
from napari_fewshot.session.review import FINISHED_STATES
from napari_fewshot.session.training_set import TrainingSet
from napari_fewshot.store.annotation import Annotation

MAX_COMPARED = 300
SUGGESTIONS = 5


def prepare_advice(
    training_set: TrainingSet,
    targets: Sequence[Annotation],
    fit: Fit | None,
    options: Mapping[str, object],
) -> Callable[[], Iterator[Estimate | list[Region]]]:
    """Return a worker's job: to estimate the quality, if it can `fit`, and then to suggest."""
    unlabelled = [
        region
        for annotation in targets
        for region in annotation.review_units()
        if annotation.state(region) not in FINISHED_STATES
    ]

    def advise() -> Iterator[Estimate | list[Region]]:
        references = training_set.given_references() + training_set.corrections()
        yield cross_validate(references, fit) if fit else Estimate(None)
        complete = {reference.region for reference in references if reference.is_complete}
        candidates = [region for region in unlabelled if region not in complete]
        yield suggest(candidates, [reference.region for reference in references], options)

    return advise


def suggest(
    unlabelled: Sequence[Region], labelled: Sequence[Region], options: Mapping[str, object]
) -> list[Region]:
    """Choose among the unlabelled regions, given the labelled. `options` are the probe's."""
    settings, device = resolve_settings("probe", options)
    from napari_fewshot.methods.probe.model import summarise

    spread = unlabelled[:: max(math.ceil(len(unlabelled) / MAX_COMPARED), 1)]
    candidates = []
    summaries = []
    for done, region in enumerate(spread):
        report("Comparing the images", done, len(spread))
        try:
            picture = View().picture(region)
        except FewshotError:  # A run will name the file.
            continue
        candidates.append(region)
        summaries.append(summarise(picture, settings, device))
    if not candidates:
        return []
    summaries += [summarise(View().picture(region), settings, device) for region in labelled]
    return [candidates[number] for number in _most_typical(np.array(summaries), len(candidates))]


def _most_typical(summaries: Floats, candidates: int) -> list[int]:
    """Solve facility location greedily. Rows past the first `candidates` count as chosen."""
    centred = summaries - summaries.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    likeness = centred @ centred[:candidates].T
    covered = likeness[candidates:].max(axis=0, initial=-1)
    chosen: list[int] = []
    for _ in range(min(SUGGESTIONS, candidates)):
        gains = np.maximum(likeness[:candidates], covered).sum(axis=1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
