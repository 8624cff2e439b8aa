"""One class on a line of planes, such as a volume's z: walks from its anchors, joined."""

import bisect
from collections.abc import Mapping, Sequence

import numpy as np

from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.region import Box
from napari_fewshot.following.planes import Planes, Position
from napari_fewshot.following.score_map import ScoreMap, blend
from napari_fewshot.following.walk import Anchor, Walk

_SHARE_OF_A_GAP_FOR_ONE_WALK = 0.15
"""At each end of a gap between anchors, whose neighbours so need not wait for the other walk."""
_SCORE_OF_AN_ENDED_WALK = -0.5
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
        walked = [self._walked(start, index) for start in weights]
        if len(walked) == 1:
            return walked[0]
        return blend(walked, list(weights.values()), _SCORE_OF_AN_ENDED_WALK)

    def distance_to_an_anchor(self, index: int) -> int:
        """Count the steps from a plane to the nearest anchor."""
        return min((abs(index - start) for start in self._neighbours(index)), default=0)

    @property
    def usual_area(self) -> float:
        """The class's area on the anchor where it is largest."""
        return max((scores.area for scores in self._anchors.values() if scores), default=0)

    def largest(self) -> Anchor | None:
        """Find the plane on which the class is largest."""
        found = [(index, self.scores(index)) for index in range(len(self.positions))]
        index, scores = max(found, key=lambda pair: pair[1].area if pair[1] else 0)
        return Anchor(self.positions[index], scores) if scores and scores.area else None

    def _weights(self, index: int) -> dict[int, float]:
        """Weigh the walks that count on a plane, by their starts. An empty anchor starts none."""
        if index in self._anchors or not 0 <= index < len(self.positions):
            return {}
        starts = [start for start in self._neighbours(index) if self._anchors[start]]
        if len(starts) < 2:
            return dict.fromkeys(starts, 1.0)
        first, second = starts
        ramp = (_SHARE_OF_A_GAP_FOR_ONE_WALK, 1 - _SHARE_OF_A_GAP_FOR_ONE_WALK)
        weight = float(np.interp((index - first) / (second - first), ramp, (0, 1)))
        return {start: it for start, it in ((first, 1 - weight), (second, weight)) if it}

    def _neighbours(self, index: int) -> list[int]:
        """List the nearest anchor on each side that has one."""
        after = bisect.bisect(self._indices, index)
        return self._indices[max(after - 1, 0) : after + 1]

    def _walked(self, start: int, index: int) -> ScoreMap | None:
        direction = 1 if index > start else -1
        key = (start, direction)
        found = self._found.setdefault(key, [])
        while len(found) < abs(index - start):
            raise_if_cancelled()
            if key not in self._walks:
                self._walks[key] = self._start_walk(start, direction)
            reached = start + direction * (len(found) + 1)
            found.append(self._walks[key].step(self.positions[reached]))
            if not self._weights(reached + direction).get(start):
                del self._walks[key]  # It is needed no further, and holds megabytes.
        return found[abs(index - start) - 1]

    def _start_walk(self, start: int, direction: int) -> Walk:
        ahead = [index for index in self._neighbours(start + direction) if index != start]
        others = [(self._anchor(index), abs(index - start)) for index in ahead]
        if self._teacher:
            others.append((self._teacher, FAR_AWAY))
        return Walk(self._planes, self._anchor(start), self._box, others, is_film=self._is_film)

    def _anchor(self, index: int) -> Anchor:
        return Anchor(self.positions[index], self._anchors[index])
