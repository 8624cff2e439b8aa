"""Score episodes as PATNet does: at 400 x 400, with each class's pixels pooled before dividing."""

from collections.abc import Sequence
from itertools import chain
from statistics import fmean, median

import numpy as np
from pydantic import BaseModel

from napari_fewshot.core.arrays import Mask
from napari_fewshot.core.labels import resize_mask

_SCORED_SHAPE = (400, 400)


class EpisodeResult(BaseModel):
    """What one episode measured. The pixel counts are summed over its queries."""

    intersection: int = 0
    union: int = 0
    pixels: int = 0
    false_areas: list[float] = []
    """For each image that lacks the class, the share that was marked."""
    fit_seconds: float = 0
    image_seconds: list[float] = []

    def add_query(self, predicted: Mask, truth: Mask) -> None:
        """Count the pixels of one query."""
        predicted = resize_mask(predicted, _SCORED_SHAPE)
        truth = resize_mask(truth, _SCORED_SHAPE)
        self.intersection += int(np.count_nonzero(predicted & truth))
        self.union += int(np.count_nonzero(predicted | truth))
        self.pixels += predicted.size


class Summary(BaseModel):
    """The scores of some episodes, in percent, and their median times."""

    episodes: int
    miou: float
    """The mean of the classes' foreground IoUs."""
    fb_iou: float
    """The mean of the foreground's and the background's IoU, over all episodes."""
    false_area: float | None
    """The share marked in images that lack the class."""
    seconds_per_fit: float
    seconds_per_image: float | None
    """Over the images that had to be encoded; None if the cache had them all."""


def summarise(results_by_class: Sequence[Sequence[EpisodeResult]]) -> Summary:
    """Turn the results of each class's episodes into scores."""
    results = list(chain.from_iterable(results_by_class))
    false_areas = list(chain.from_iterable(result.false_areas for result in results))
    image_seconds = list(chain.from_iterable(result.image_seconds for result in results))
    return Summary(
        episodes=len(results),
        miou=fmean(map(_foreground_iou, results_by_class)),
        fb_iou=fmean([_foreground_iou(results), _background_iou(results)]),
        false_area=100 * fmean(false_areas) if false_areas else None,
        seconds_per_fit=median(result.fit_seconds for result in results),
        seconds_per_image=median(image_seconds) if image_seconds else None,
    )


def _foreground_iou(results: Sequence[EpisodeResult]) -> float:
    intersection = sum(result.intersection for result in results)
    union = sum(result.union for result in results)
    return 100 * intersection / max(union, 1)


def _background_iou(results: Sequence[EpisodeResult]) -> float:
    # Both call a pixel background where neither calls it foreground, and so on.
    intersection = sum(result.pixels - result.union for result in results)
    union = sum(result.pixels - result.intersection for result in results)
    return 100 * intersection / max(union, 1)
