"""Estimate how good the results will be, from references that are left out in turn."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.progress import report
from napari_fewshot.core.reference import Reference
from napari_fewshot.pipeline.segmenter import Segmenter

MAX_FOLDS = 5

Fit = Callable[[Sequence[Reference]], Segmenter]


@dataclass(frozen=True)
class Estimate:
    """The quality to expect."""

    iou: float | None
    """The classes' mean. None without two references that are fully labelled."""
    references: int = 0


def cross_validate(references: Sequence[Reference], fit: Fit) -> Estimate:
    """Score each fully labelled reference with a segmenter that was fitted without it."""
    complete = [reference for reference in references if reference.is_complete]
    with_objects = [reference for reference in complete if reference.labels.any()]
    if len(with_objects) < 2:
        return Estimate(None)
    overlaps: Counter[int] = Counter()
    unions: Counter[int] = Counter()
    folds = [complete[start::MAX_FOLDS] for start in range(min(len(complete), MAX_FOLDS))]
    for done, fold in enumerate(folds):
        report("Estimating the quality", done, len(folds))
        try:
            segmenter = fit([reference for reference in references if reference not in fold])
        except FewshotError:  # The rest show no object, or no background.
            continue
        pipeline = segmenter.pipeline()
        for reference in fold:
            labels = pipeline.label_region(reference.region)
            for value in classes_in([reference.labels, labels]):
                found = labels == value
                truth = reference.labels == value
                overlaps[value] += int(np.count_nonzero(found & truth))
                unions[value] += int(np.count_nonzero(found | truth))
    ious = [overlaps[value] / unions[value] for value in unions]
    return Estimate(fmean(ious) if ious else None, len(complete))
