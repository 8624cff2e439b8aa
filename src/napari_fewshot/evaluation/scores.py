"""PATNet's protocol: overlaps and unions at 400 x 400, pooled over a class's episodes."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_fewshot.images.labels import resize_mask

_SHAPE = (400, 400)


class Tally(BaseModel):
    """What one episode measured."""

    overlap: int = 0
    union: int = 0
    pixels: int = 0
    false_areas: list[float] = []
    fit_seconds: float = 0
    image_seconds: list[float] = []

    def count(self, found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> None:
        found, truth = resize_mask(found, _SHAPE), resize_mask(truth, _SHAPE)
        self.overlap += int(np.count_nonzero(found & truth))
        self.union += int(np.count_nonzero(found | truth))
        self.pixels += found.size


class Summary(BaseModel):
    """Scores in percent."""

    episodes: int
    miou: float
    fb_iou: float
    false_area: float | None
    """The share marked in images that lack the class."""
    seconds_per_fit: float
    seconds_per_image: float | None
    """Over the images that had to be encoded; None if the cache had them all."""


def summarise(classes: Sequence[Sequence[Tally]]) -> Summary:
    """mIoU averages the classes' foreground IoUs. FB-IoU pools all episodes, and averages both sides."""
    tallies = [tally for each in classes for tally in each]
    false_areas = [area for tally in tallies for area in tally.false_areas]
    image_seconds = [seconds for tally in tallies for seconds in tally.image_seconds]
    return Summary(
        episodes=len(tallies),
        miou=fmean(_ious(each)[0] for each in classes),
        fb_iou=fmean(_ious(tallies)),
        false_area=100 * fmean(false_areas) if false_areas else None,
        seconds_per_fit=median(tally.fit_seconds for tally in tallies),
        seconds_per_image=median(image_seconds) if image_seconds else None,
    )


def _ious(tallies: Sequence[Tally]) -> tuple[float, float]:
    """Of the foreground, and of the background, whose overlap is all that lies outside the foreground's union."""
    overlap, union = sum(tally.overlap for tally in tallies), sum(tally.union for tally in tallies)
    pixels = sum(tally.pixels for tally in tallies)
    return 100 * overlap / max(union, 1), 100 * (pixels - union) / max(pixels - overlap, 1)
