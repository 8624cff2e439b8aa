"""The order in which planes, and the blocks of scenes, are shown to the user."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from napari_fewshot.core.region import BLOCK_SIDE, Region
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.label_map import State

FINISHED_STATES = ("accepted", "reference")


class ReviewItem(NamedTuple):
    """One row of the review list."""

    region: Region
    image_name: str
    state: State
    doubt: float | None
    is_suggested: bool

    @property
    def is_open(self) -> bool:
        """Whether it still waits for the user."""
        return self.state not in FINISHED_STATES

    @property
    def title(self) -> str:
        """Its image's name, with its plane in a stack and its corner in a scene."""
        title = self.image_name
        if self.region.image.plane_count > 1:
            title += f" [{', '.join(map(str, self.region.position))}]"
        if not self.region.is_whole_plane:
            title += f" at {self.region.box.top}, {self.region.box.left}"
        return title


def review_order(
    annotations: Iterable[Annotation], suggested: Sequence[Region] = ()
) -> list[ReviewItem]:
    """List what is suggested, then the most doubtful, what has no doubt yet, and the finished."""
    items = []
    for annotation in annotations:
        for region in annotation.review_units():
            state = annotation.state(region)
            is_open = state not in FINISHED_STATES
            doubt = _doubt(annotation, region) if is_open else None
            items.append(
                ReviewItem(region, annotation.name, state, doubt, is_open and region in suggested)
            )

    def urgency(item: ReviewItem) -> tuple[int, float]:
        if item.is_suggested:
            return 0, suggested.index(item.region)
        if item.doubt is not None:
            return 1, -item.doubt
        return (2, 0) if item.is_open else (3, 0)

    return sorted(items, key=urgency)


def _doubt(annotation: Annotation, region: Region) -> float | None:
    """Return a region's doubt. A sliver at a scene's edge counts for as little as it covers."""
    doubt = annotation.doubt(region)
    if doubt is None or region.is_whole_plane:
        return doubt
    full_area = math.prod(min(side, BLOCK_SIDE) for side in region.plane.shape)
    return doubt * region.box.area / full_area


def next_after(order: Sequence[ReviewItem], accepted: Region) -> Region | None:
    """Return the most urgent open region. If none is ranked yet, stay near in a stack."""
    waiting = [item for item in order if item.is_open]
    if not waiting:
        return None
    first = waiting[0]
    if first.is_suggested or first.doubt is not None:
        return first.region
    alike = [item.region for item in waiting if item.region.image is accepted.image]
    return min(
        alike, key=lambda it: math.dist(it.position, accepted.position), default=first.region
    )


def step_through(order: Sequence[ReviewItem], current: Region | None, by: int) -> Region | None:
    """Return the open region after or before the current one, going round."""
    regions = [item.region for item in order if item.is_open]
    if not regions:
        return None
    if current not in regions:
        return regions[0]
    return regions[(regions.index(current) + by) % len(regions)]
