"""Walk away from a labelled plane, and find its structure on one plane after the other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Floats, Mask
from napari_fewshot.core.labels import upsample
from napari_fewshot.core.region import Box
from napari_fewshot.following.brightness import UsualBrightness
from napari_fewshot.following.description import GRID_SHAPE, GRID_SIDE, CloseUp, feature_weights
from napari_fewshot.following.edges import follow_edges
from napari_fewshot.following.framing import frame
from napari_fewshot.following.memory import Memory, find_flow, recall, remember
from napari_fewshot.following.planes import Planes, Position, Strokes
from napari_fewshot.following.score_map import ABSENT, ScoreMap, fine_grid

_CELLS_OF_A_LABELLED_PLANE = 500
_CELLS_OF_THE_LAST_PLANE = 350
_NOISE_OF_LABELS = 0.4
_NOISE_OF_RESULTS = 0.2
_NOISE_OF_STROKES = 0.02
_SHARPENING = 4
"""A result's scores are multiplied by this to be learned from, so that only the outline is soft."""

_REACH = 0.1 * GRID_SIDE
"""How many cells a structure may spread or move by in one step."""
_MOMENTUM = 0.5
_MAX_GROWTH = 0.3
_PENALTY_FOR_REGROWTH = 1
_MIN_OVERLAP = 0.2
_DROPPED = -0.3
_MIN_SHARE_OF_THE_START = 0.04
_PLANES_OUT_OF_SIGHT_IN_A_FILM = 5

_SURE_SCORES = (-0.7, 0.3)
_UNSURE_MARGIN = 3
_WEIGHT_OF_A_SECOND_LOOK = 0.2
_MAX_SIDE_WITHOUT_DETAIL = 2 * GRID_SIDE
"""In a box of up to so many pixels, the grid already shows the edges."""


class _Ballot(NamedTuple):
    """What the method's own scores count for, and the IoU with the walk's that they need."""

    weight: float
    min_agreement: float


# A thing keeps its looks through a film, but not through a volume.
_IN_A_FILM = _Ballot(0.7, 0.3)
_IN_A_VOLUME = _Ballot(0.4, 0.7)


class Anchor(NamedTuple):
    """A plane on which a class is known throughout."""

    position: Position
    scores: ScoreMap | None
    """None where it is absent."""


class Walk:
    """The state of a walk. Each step learns from the labelled planes and from the step before."""

    def __init__(
        self,
        planes: Planes,
        start: Anchor,
        box: Box,
        others: Sequence[tuple[Anchor, float]] = (),
        *,
        is_film: bool,
    ) -> None:
        """Begin in `box`, if it will do. `others` teach too, from so many steps ahead."""
        assert start.scores is not None
        self._planes = planes
        self._is_film = is_film
        self._steps = 0
        self._planes_lost = 0
        self._position = start.position
        self._found = start.scores
        self._min_area = _MIN_SHARE_OF_THE_START * start.scores.area
        self._max_area = start.scores.area
        self._growth = 0.0
        """By what share the structure grew in the last step."""
        self._close_up = self._look_at(start, box)
        scores = start.scores.on(self._close_up.box, GRID_SHAPE)
        mask = scores >= min(scores.max(), 0)
        self._weights = feature_weights(self._close_up, mask)
        # In a film, light and shade come and go.
        self._usual = None if is_film else UsualBrightness(self._close_up.brightness, mask)
        self._others = [
            _remember_anchor(self._look_at(anchor, self._close_up.box), anchor, ahead)
            for anchor, ahead in others
        ]
        self._moving = {"start": _remember_anchor(self._close_up, start, 0)}
        """The memories that are carried along with the picture."""

    def step(self, position: Position) -> ScoreMap | None:
        """Go on to the next plane, and return the structure there. None once it has ended."""
        self._steps += 1
        strokes = self._planes.strokes(position)
        painted = ScoreMap.of_mask(strokes.mask) if strokes else None
        if self._has_ended:
            if painted is None:
                return None
            self._found = painted
            self._max_area = painted.area
            self._growth = 0
        box = frame(self._found.extent, self._planes.shape, self._close_up.box)
        if painted:
            box = frame(self._found.extent.union(painted.extent), self._planes.shape, box)
        close_up = self._move_to(position, box)
        if strokes:
            self._remember_strokes(strokes)

        scores = self._score(painted)
        shown = self._with_vote(scores)
        if self._is_film:
            scores = upsample(shown, GRID_SHAPE)
        if max(box.shape) > _MAX_SIDE_WITHOUT_DETAIL:
            shown = follow_edges(shown, close_up.picture, fine_grid(box))
        found = ScoreMap.of(box, shown)
        if found.area < self._min_area or not found.area:
            self._planes_lost += 1
            return None
        self._planes_lost = 0
        self._growth = float(np.clip(found.area / self._found.area - 1, -_MAX_GROWTH, _MAX_GROWTH))
        self._found = found
        self._max_area = max(self._max_area, found.area)
        self._moving["last"] = remember(
            close_up,
            (_SHARPENING * scores).clip(-1, 1),
            self._steps,
            count=_CELLS_OF_THE_LAST_PLANE,
            noise=_NOISE_OF_RESULTS,
        )
        return found

    @property
    def _has_ended(self) -> bool:
        return self._planes_lost > (_PLANES_OUT_OF_SIGHT_IN_A_FILM if self._is_film else 0)

    def _score(self, painted: ScoreMap | None) -> Floats:
        """Score the plane that the walk has moved to."""
        memories = [*self._moving.values(), *self._others]
        scores = recall(memories, self._close_up, self._steps, self._weights)
        # A structure that grows or shrinks tends to go on doing so.
        scores = self._continuing(scores + np.float32(_MOMENTUM * self._growth), painted)
        if self._usual is None:
            return self._continuing(self._look_again(scores), painted)
        brightness = self._close_up.brightness
        scores = self._usual.discourage(scores, brightness)
        scores = self._continuing(self._look_again(scores), painted)
        scores[self._usual.unusual_parts(scores > 0, brightness)] = _DROPPED
        self._usual.drift_with(scores > 0, brightness, trust=self._found.area / self._max_area)
        return scores

    def _look_at(self, anchor: Anchor, box: Box) -> CloseUp:
        if anchor.scores:
            box = frame(anchor.scores.extent, self._planes.shape, box)
        return self._planes.close_up(anchor.position, box)

    def _move_to(self, position: Position, box: Box) -> CloseUp:
        """Look at the next plane, and move the memories as its picture has moved."""
        before = self._close_up
        if before.box != box:
            before = self._planes.close_up(self._position, box)
        self._position = position
        self._close_up = self._planes.close_up(position, box)
        flow = find_flow(before, self._close_up)
        self._moving = {name: each.moved(before, flow) for name, each in self._moving.items()}
        return self._close_up

    def _remember_strokes(self, strokes: Strokes) -> None:
        inside = self._close_up.box.slices
        known = upsample(strokes.known[inside].astype(np.float32), GRID_SHAPE)
        mask = upsample(strokes.mask[inside].astype(np.float32), GRID_SHAPE)
        if self._usual and self._usual.unusual_parts(mask > 0, self._close_up.brightness).any():
            self._usual = None  # The user has painted what it would rule out.
        if known.any():
            self._moving["strokes"] = remember(
                self._close_up,
                2 * mask / np.where(known > 0, known, 1) - 1,
                self._steps,
                count=_CELLS_OF_THE_LAST_PLANE,
                noise=_NOISE_OF_STROKES,
                known=known >= known.max() / 2,
            )

    def _look_again(self, scores: Floats) -> Floats:
        """Learn from this plane's own sure cells, which draws the outline to its own edges."""
        inside = scores > 0
        if not inside.any():
            return scores
        is_sure = (scores < _SURE_SCORES[0]) | (scores > _SURE_SCORES[1])
        is_sure |= ndimage.distance_transform_edt(~inside) > _UNSURE_MARGIN
        own = remember(
            self._close_up,
            np.where(inside, 1, ABSENT),
            self._steps,
            count=_CELLS_OF_THE_LAST_PLANE,
            noise=_NOISE_OF_RESULTS,
            known=is_sure if is_sure.any() else None,
        )
        second = recall([own], self._close_up, self._steps, self._weights)
        return scores + np.float32(_WEIGHT_OF_A_SECOND_LOOK) * (second - scores)

    def _continuing(self, scores: Floats, painted: ScoreMap | None) -> Floats:
        """Keep what continues the last plane's structure, or has been painted."""
        box = self._close_up.box
        before = self._found.on(box, GRID_SHAPE) > 0
        is_painted = painted.on(box, GRID_SHAPE) > ABSENT if painted else np.zeros_like(before)
        distances = ndimage.distance_transform_edt(~(before | is_painted)) / _REACH
        if self._is_film:
            return _only_parts_on(scores, distances <= 1, 0)
        # A structure that has been shrinking is ending. What grows beside it is another.
        shrinkage = max(1 - self._found.area / self._max_area, 0)
        scores = scores - _PENALTY_FOR_REGROWTH * shrinkage * distances.clip(max=2).astype(
            np.float32
        )
        continuing = _only_parts_on(scores, before, _MIN_OVERLAP)
        return np.maximum(continuing, _only_parts_on(scores, is_painted, 0))

    def _with_vote(self, scores: Floats) -> Floats:
        """Add the method's scores, which are finer, if they show much the same thing."""
        vote = self._planes.vote(self._position, is_film=self._is_film)
        if vote is None:
            return scores
        box = self._close_up.box
        ballot = _IN_A_FILM if self._is_film else _IN_A_VOLUME
        theirs = vote.on(box, fine_grid(box))
        ours = upsample(scores, fine_grid(box))
        expected = ours > 0
        if self._is_film:
            expected |= self._found.on(box, fine_grid(box)) > 0
        theirs = _only_parts_on(theirs, expected, 0)
        overlap = np.count_nonzero(expected & (theirs > 0))
        if overlap <= ballot.min_agreement * np.count_nonzero((ours > 0) | (theirs > 0)):
            return scores
        return (1 - ballot.weight) * ours + ballot.weight * theirs


def _remember_anchor(close_up: CloseUp, anchor: Anchor, step: float) -> Memory:
    scores = np.full(GRID_SHAPE, ABSENT, np.float32)
    if anchor.scores:
        scores = anchor.scores.on(close_up.box, GRID_SHAPE)
    return remember(
        close_up, scores, step, count=_CELLS_OF_A_LABELLED_PLANE, noise=_NOISE_OF_LABELS
    )


def _only_parts_on(scores: Floats, mask: Mask, min_share: float) -> Floats:
    """Drop each connected part of which no more than `min_share` lies on a mask."""
    parts, count = ndimage.label(scores > 0)
    on_mask = np.bincount(parts[mask], minlength=count + 1)
    is_dropped = on_mask <= min_share * np.bincount(parts.ravel())
    is_dropped[0] = False
    return np.where(is_dropped[parts], _DROPPED, scores)
