"""One class through a whole stack: along its depth and, in 4D, from one time to the next."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from napari_fewshot.core.progress import report
from napari_fewshot.core.region import Box
from napari_fewshot.following.framing import frame
from napari_fewshot.following.line import FAR_AWAY, Line
from napari_fewshot.following.planes import Course, Planes, Position
from napari_fewshot.following.score_map import ABSENT, ScoreMap, blend
from napari_fewshot.following.seeds import Sighting
from napari_fewshot.following.structures import Structure
from napari_fewshot.following.walk import Anchor, Walk

_WEIGHT_OF_A_SIGHTING = 0.5
"""In a volume without labels, the method's own scores count this much beside the walks'."""
_STEPS_TO_ANOTHER_VOLUME = 10
_MIN_SHARE_TO_WALK_FROM = 0.03
"""Of the class's largest labelled area. A line whose labels are all smaller needs other starts."""


class Track:
    """Finds a line's anchors when the line is first needed."""

    def __init__(
        self,
        planes: Planes,
        course: Course,
        anchors: Mapping[Position, ScoreMap | None],
        score_plane: Callable[[Position], ScoreMap],
        structure: Structure,
    ) -> None:
        """`score_plane` asks the method."""
        self._planes = planes
        self._course = course
        self._score_plane = score_plane
        self._structure = structure
        self._given: dict[Position, dict[int, ScoreMap | None]] = {}
        for position, scores in anchors.items():
            self._given.setdefault(self._line_of(position), {})[position[course.axis]] = scores
        least_area = _MIN_SHARE_TO_WALK_FROM * structure.largest_share * math.prod(planes.shape)
        starts = [Anchor(at, it) for at, it in anchors.items() if it and it.area >= least_area]
        self._starts = {self._line_of(start.position): start for start in reversed(starts)}
        """The first anchor of each line that shows enough of the class."""
        # The first anchor sets the close-up, so that later corrections leave the features valid.
        self._first = next(iter(starts), None)
        self._lines: dict[Position, Line] = {}
        self._sightings: dict[Position, Sighting] = {}

    def scores(self, position: Position) -> ScoreMap | None:
        """Return the class's scores on a plane, or None if it is absent."""
        key = self._line_of(position)
        index = position[self._course.axis]
        walked = self._line(key).scores(index)
        if key not in self._sightings:
            return walked
        weights = [1 - _WEIGHT_OF_A_SIGHTING, _WEIGHT_OF_A_SIGHTING]
        return blend([walked, self._sightings[key].scores(index)], weights)

    def distance_to_labels(self, position: Position) -> int:
        """Count the steps from a plane to the nearest label. One in another volume is far."""
        key = self._line_of(position)
        steps = self._line(key).distance_to_an_anchor(position[self._course.axis])
        source = self._nearest_labelled(key)
        if source is None:
            return steps + _STEPS_TO_ANOTHER_VOLUME
        return steps + sum(abs(one - other) for one, other in zip(key, source, strict=True))

    def usual_area(self, position: Position) -> float:
        """Return what the class covers on the planes that the walks to a plane start from."""
        return self._line(self._line_of(position)).usual_area

    def _line_of(self, position: Position) -> Position:
        """Name a line by its first plane."""
        return _moved(position, self._course.axis, 0)

    def _line(self, key: Position) -> Line:
        if key in self._lines:
            return self._lines[key]
        source = self._nearest_labelled(key)
        if source == key:
            self._add_line(key, {})
        elif source is None:
            self._add_line(key, self._find_seeds(key))
        else:
            self._carry_through_time(source, key)
        return self._lines[key]

    def _add_line(
        self, key: Position, found: Mapping[int, ScoreMap | None], teacher: Anchor | None = None
    ) -> None:
        anchors = {**found, **self._given.get(key, {})}
        self._lines[key] = Line(
            self._planes,
            self._positions(key),
            anchors,
            self._box(next(filter(None, anchors.values()), None)),
            is_film=self._course.is_film,
            teacher=teacher,
        )

    def _positions(self, key: Position) -> list[Position]:
        axis = self._course.axis
        return [_moved(key, axis, index) for index in range(self._course.stack_shape[axis])]

    def _box(self, fallback: ScoreMap | None) -> Box:
        scores = self._first.scores if self._first else fallback
        shape = self._planes.shape
        return frame(scores.extent, shape) if scores else Box(0, 0, *shape)

    def _nearest_labelled(self, key: Position) -> Position | None:
        """Find this line, if its labels show the class, or the nearest in time whose labels do."""
        axis = self._course.time_axis
        if key in self._starts:
            return key
        if axis is None:
            return None
        others = [other for other in self._starts if _moved(other, axis, key[axis]) == key]
        return min(others, key=lambda other: abs(other[axis] - key[axis]), default=None)

    def _carry_through_time(self, source: Position, key: Position) -> None:
        """Step from each volume's largest plane into the next volume, and walk on from there."""
        axis = self._course.time_axis
        assert axis is not None
        direction = 1 if key[axis] > source[axis] else -1
        teacher = self._starts[source]
        for time in range(source[axis] + direction, key[axis] + direction, direction):
            current = _moved(key, axis, time)
            if current in self._lines:
                continue
            anchors = {}
            if start := self._line(_moved(key, axis, time - direction)).largest():
                box = self._box(teacher.scores)
                walk = Walk(self._planes, start, box, [(teacher, FAR_AWAY)], is_film=True)
                position = _moved(start.position, axis, time)
                anchors[position[self._course.axis]] = walk.step(position)
            self._add_line(current, anchors, teacher)

    def _find_seeds(self, key: Position) -> dict[int, ScoreMap | None]:
        positions = self._positions(key)
        given = self._given.get(key, {})
        if len(given) == len(positions):
            return {}
        plane = Box(0, 0, *self._planes.shape)
        nothing = ScoreMap.of(plane, np.full((1, 1), ABSENT, np.float32))
        votes = []
        for done, position in enumerate(positions):
            report("Looking through the stack", done, len(positions))
            # A labelled plane has next to none of the class, so it cuts the sighting in two.
            votes.append(nothing if done in given else self._score_plane(position))
        self._sightings[key] = Sighting(votes, self._planes.shape, self._structure)
        return self._sightings[key].seeds()


def _moved(position: Position, axis: int, index: int) -> Position:
    return (*position[:axis], index, *position[axis + 1 :])
