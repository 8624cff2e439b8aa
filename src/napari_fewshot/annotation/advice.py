"""Before a long run: how good it will be, and which planes to label first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.annotation.lessons import Lessons
from napari_fewshot.annotation.plan import Plan
from napari_fewshot.annotation.review import is_open
from napari_fewshot.annotation.sheet import Place
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.images.contrast import render
from napari_fewshot.images.examples import Example, classes_in
from napari_fewshot.segmenter import Segmenter, resolve_settings

MOST_FOLDS = 5
MOST_COMPARED = 300
SUGGESTIONS = 5


@dataclass(frozen=True)
class Expectation:
    iou: float | None
    """The classes' mean. None without two references that are fully labelled."""
    references: int = 0


def advise(
    plan: Plan, lessons: Lessons, machine: Mapping[str, Any]
) -> Iterator[Expectation | list[Place]]:
    examples, whole = lessons.gather()
    yield Expectation(None) if plan.segmenter else expect(examples, plan.learn)
    places = [place for sheet in plan.targets for place in sheet.places() if place not in whole]
    yield suggest(places, examples, plan.options if plan.method == "probe" else machine)


def expect(
    examples: Sequence[Example], learn: Callable[[Sequence[Example]], Segmenter]
) -> Expectation:
    """The score on references that are left out in turn."""
    whole = [example for example in examples if example.known.all()]
    if sum(bool(example.labels.any()) for example in whole) < 2:
        return Expectation(None)
    overlaps, unions = Counter[int](), Counter[int]()
    folds = [whole[start::MOST_FOLDS] for start in range(min(len(whole), MOST_FOLDS))]
    for done, fold in enumerate(folds):
        report("Estimating the quality", done, len(folds))
        try:
            segmenter = learn([example for example in examples if example not in fold])
        except FewshotError:  # The rest shows no object, or no background.
            continue
        work = [(number, example.index) for number, example in enumerate(fold)]
        for example, result in zip(
            fold,
            segmenter.predictor.predict_planes([each.image for each in fold], work),
            strict=True,
        ):
            for value in classes_in([example.labels, result.labels]):
                found, truth = result.labels == value, example.labels == value
                overlaps[value] += int(np.count_nonzero(found & truth))
                unions[value] += int(np.count_nonzero(found | truth))
    return Expectation(
        fmean(overlaps[value] / unions[value] for value in unions) if unions else None, len(whole)
    )


def suggest(
    places: Sequence[Place], labelled: Sequence[Example], options: Mapping[str, Any]
) -> list[Place]:
    """The open planes that best stand for all the others, given those that are labelled. `options` are the probe's."""
    settings, device = resolve_settings("probe", options)
    from napari_fewshot.methods.probe.model import summarise

    candidates = [place for place in places if is_open(place)]
    candidates = candidates[:: -(-len(candidates) // MOST_COMPARED) or 1]
    summaries = []
    for done, place in enumerate(candidates):
        report("Comparing the images", done, len(candidates))
        summaries.append(
            summarise(render(place.sheet.read().read(place.region)).rgb, settings, device)
        )
    summaries += [
        summarise(render(each.image.read(each.index)).rgb, settings, device) for each in labelled
    ]
    return (
        [candidates[number] for number in _most_typical(np.array(summaries), len(candidates))]
        if candidates
        else []
    )


def _most_typical(summaries: NDArray[np.float32], candidates: int) -> list[int]:
    """Greedy facility location. The summaries after the first `candidates` are chosen already."""
    centred = summaries - summaries.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    likeness = centred @ centred[:candidates].T
    covered = likeness[candidates:].max(0, initial=-1)
    chosen: list[int] = []
    for _ in range(min(SUGGESTIONS, candidates)):
        gains = np.maximum(likeness[:candidates], covered).sum(1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
