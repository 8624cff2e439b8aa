"""One class on a line of planes, such as a volume's z: walks from its anchors, joined."""

import bisect
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.region import Box
from napari_fewshot.following.planes import Planes, Position
from napari_fewshot.following.score_map import ScoreMap, blend
from napari_fewshot.following.walk import Anchor, Walk

_SHARE_OF_A_GAP_FOR_ONE_WALK = 0.15
"""This near an anchor, only its own walk counts, so its neighbours are shown sooner."""
_SCORE_OF_AN_ENDED_WALK = -0.5
_MIN_SHARE_OF_THE_EXPECTED_AREA = 0.5
"""A walk between two anchors that has less is fading, and yields to the other."""
_MIN_WEIGHT = 0.1
FAR_AWAY = -1000
"""In steps. An anchor from there teaches how the class looks, but not where it is."""


class Line:
    """Walks only as far as it is asked to, and keeps what it has found."""

    def __init__(
        self,
        planes: Planes,
        positions: Sequence[Position],
        anchors: Mapping[int, ScoreMap | None],
        box: Box,
        *,
        is_film: bool,
        teacher: Anchor | None = None,
    ) -> None:
        """`anchors` are by their index in `positions`. A `teacher` lies on another line."""
        self.positions = positions
        self._planes = planes
        self._anchors = anchors
        self._indices = sorted(anchors)
        self._box = box
        self._is_film = is_film
        self._teacher = teacher
        self._walks: dict[tuple[int, int], Walk] = {}
        """Those under way, by their start and direction."""
        self._found: dict[tuple[int, int], list[ScoreMap | None]] = {}
        """What each walk has found, step by step."""

    def scores(self, index: int) -> ScoreMap | None:
        """Return the class's scores on one plane, or None if it is absent."""
        if index in self._anchors:
            return self._anchors[index]
        weights = self._weights(index)
        starts = self._starts(index)
        if len(starts) == 2:
            weights = self._without_fading_walks(weights, starts, index)
        walked = [self._walked(start, index) for start in weights]
        if len(walked) == 1:
            return walked[0]
        return blend(walked, list(weights.values()), _SCORE_OF_AN_ENDED_WALK)

    def distance_to_an_anchor(self, index: int) -> int:
        """Count the steps from a plane to the nearest anchor."""
        return min((abs(index - start) for start in self._neighbours(index)), default=0)

    @cached_property
    def usual_area(self) -> float:
        """The class's area on the anchor where it is largest."""
        return max(map(_area, self._anchors.values()), default=0)

    def largest(self) -> Anchor | None:
        """Find the plane on which the class is largest."""
        found = [(index, self.scores(index)) for index in range(len(self.positions))]
        index, scores = max(found, key=lambda pair: _area(pair[1]))
        return Anchor(self.positions[index], scores) if scores and scores.area else None

    def _weights(self, index: int) -> dict[int, float]:
        """Weigh the walks that count on a plane, by their starts."""
        if index in self._anchors or not 0 <= index < len(self.positions):
            return {}
        starts = self._starts(index)
        if len(starts) < 2:
            return dict.fromkeys(starts, 1.0)
        first, second = starts
        ramp = (_SHARE_OF_A_GAP_FOR_ONE_WALK, 1 - _SHARE_OF_A_GAP_FOR_ONE_WALK)
        weight = float(np.interp((index - first) / (second - first), ramp, (0, 1)))
        return {start: it for start, it in ((first, 1 - weight), (second, weight)) if it}

    def _without_fading_walks(
        self, weights: dict[int, float], starts: Sequence[int], index: int
    ) -> dict[int, float]:
        """Weigh two walks again, as one from a structure's tip is soon lost."""
        radii = [np.sqrt(_area(self._anchors[start])) for start in starts]
        enough = _MIN_SHARE_OF_THE_EXPECTED_AREA * np.interp(index, starts, radii) ** 2

        def fullness(start: int) -> float:
            return min(float(_area(self._walked(start, index)) / enough), 1)

        if all(fullness(start) == 1 for start in weights):
            return weights
        trust = {it: max(weights.get(it, 0), _MIN_WEIGHT) * fullness(it) ** 2 for it in starts}
        total = sum(trust.values())
        return {start: each / total for start, each in trust.items()} if total else weights

    def _starts(self, index: int) -> list[int]:
        """List the anchors from which walks lead to a plane. An empty one starts none."""
        return [start for start in self._neighbours(index) if self._anchors[start]]

    def _neighbours(self, index: int) -> list[int]:
        """List the nearest anchor on each side that has one."""
        after = bisect.bisect(self._indices, index)
        return self._indices[max(after - 1, 0) : after + 1]

    def _walked(self, start: int, index: int) -> ScoreMap | None:
        direction = 1 if index > start else -1
        key = (start, direction)
        found = self._found.setdefault(key, [])
        if len(found) < abs(index - start):
            last = index
            if start not in self._weights(index):  # It stands in for a fading walk, to the end.
                last = self._neighbours(index)[direction > 0] - direction
            if key not in self._walks:
                self._walks[key] = self._start_walk(start, direction)
                found.clear()
            for reached in range(start + direction * (len(found) + 1), last + direction, direction):
                raise_if_cancelled()
                found.append(self._walks[key].step(self.positions[reached]))
            if start not in self._weights(last + direction):
                del self._walks[key]  # It is seldom needed further, and holds megabytes.
        return found[abs(index - start) - 1]

    def _start_walk(self, start: int, direction: int) -> Walk:
        ahead = [index for index in self._neighbours(start + direction) if index != start]
        others = [(self._anchor(index), abs(index - start)) for index in ahead]
        if self._teacher:
            others.append((self._teacher, FAR_AWAY))
        return Walk(self._planes, self._anchor(start), self._box, others, is_film=self._is_film)

    def _anchor(self, index: int) -> Anchor:
        return Anchor(self.positions[index], self._anchors[index])


def _area(scores: ScoreMap | None) -> float:
    return scores.area if scores else 0
