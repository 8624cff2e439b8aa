"""Follow a segmenter's structures through one stack, as far as its planes are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from napari_fewshot.core.arrays import Floats, Labels, Mask, PlaneShape
from napari_fewshot.core.errors import warn
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import resize_nearest, upsample
from napari_fewshot.core.region import Box, Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.sampling import planes_throughout
from napari_fewshot.features.view import View
from napari_fewshot.following.continuity import find_course
from napari_fewshot.following.labelled_stack import LabelledPlane
from napari_fewshot.following.planes import Course, Position, Strokes
from napari_fewshot.following.score_map import ABSENT, ScoreMap, fine_grid
from napari_fewshot.methods import find_method
from napari_fewshot.pipeline.followed_plane import LOGITS_PER_SCORE, FollowedPlane
from napari_fewshot.pipeline.predictor import Predictor, Viewing
from napari_fewshot.pipeline.stack_labels import can_be_followed

if TYPE_CHECKING:
    from napari_fewshot.following.description import CloseUp

Followed = Mapping[Position, FollowedPlane]
"""A stack's results, by the position that a plane has in its file."""

_MIN_PLANES_TO_SEARCH = 5
_PLANES_KEPT_AT_HAND = 4
_PLANES_CHECKED_FOR_A_FRAME = 5


def follow(predictor: Predictor, image: Image, viewing: Viewing) -> Followed | None:
    """Prepare to follow structures through an image. None if its planes are seen one by one."""
    header = predictor.header
    choice = predictor.settings.follow
    if choice == "off" or not header.structures or not can_be_followed(image):
        return None
    view = viewing.view
    given = [plane for stack in header.stacks if stack.is_of(image, view) for plane in stack.planes]
    labelled = [image.plane(image.in_order(plane.position)) for plane in given if plane.is_complete]
    if not labelled and max(image.stack_shape) < _MIN_PLANES_TO_SEARCH:
        return None
    if course := find_course(image, view, labelled, is_forced=choice == "always"):
        return _Follower(predictor, image, viewing, course, given)
    name = image.source.name.name if image.source else "this stack"
    warn(
        f"The planes of {name} look unrelated, so each is segmented by itself. "
        "If they are a volume or a film, set 'follow' to always."
    )
    return None


def follow_to_the_end(predictor: Predictor, image: Image, viewing: Viewing) -> Followed | None:
    """Follow structures through all of an image, and return plain data that can be sent on."""
    from napari_fewshot.features.cache import without_caching

    with without_caching():
        followed = follow(predictor, image, viewing)
        return dict(followed) if followed else None


def _inside_the_frame(image: Image, view: View) -> Box:
    """Return the box that leaves out a frame of padding, if a stack has one on every plane."""
    planes = planes_throughout(image, _PLANES_CHECKED_FOR_A_FRAME)
    boxes = {view.sample(plane)[1].box for plane in planes}
    return boxes.pop() if len(boxes) == 1 else Box(0, 0, *image.plane_shape)


class _Follower(Mapping[Position, FollowedPlane]):
    """A stack's results, each worked out when it is first asked for.

    Inside, planes are upright, and have no frame of padding.
    """

    def __init__(
        self,
        predictor: Predictor,
        image: Image,
        viewing: Viewing,
        course: Course,
        given: Sequence[LabelledPlane],
    ) -> None:
        from napari_fewshot.following.track import Track

        self.predictor = predictor
        self._turn = viewing.view.turn(image)
        self._content = _inside_the_frame(image, viewing.view)
        self.shape = self._turn.pair(self._content.shape)
        self.is_tiled = viewing.tile_shape is not None
        self._image = image
        self._viewing = viewing
        self._labelled = {plane.position: plane for plane in given}
        # Every class asks for the same plane in turn.
        self.tile = lru_cache(_PLANES_KEPT_AT_HAND)(self._read)
        self._logits = lru_cache(_PLANES_KEPT_AT_HAND)(self._ask_the_method)
        self._tracks = {
            label: Track(
                _ClassPlanes(self, label),
                course,
                self._anchors(label),
                partial(self.method_scores, label),
                structure,
            )
            for label, structure in predictor.header.structures.items()
        }

    def __len__(self) -> int:
        return self._image.plane_count

    def __iter__(self) -> Iterator[Position]:
        return iter(np.ndindex(*self._image.stack_shape))

    def __getitem__(self, stored_position: Position) -> FollowedPlane:
        position = self._image.in_order(stored_position)
        classes = self.predictor.header.classes
        tracks = self._tracks.values()
        return FollowedPlane(
            self._content,
            tuple(self._scores(label, position) for label in classes),
            steps=min(track.distance_to_labels(position) for track in tracks),
            usual_area=sum(track.usual_area(position) for track in tracks),
        )

    def labels(self, position: Position) -> tuple[Labels, Mask] | None:
        """Return a plane's labels and where they are known, if it has any."""
        plane = self._labelled.get(position)
        if plane is None:
            return None
        labels, known = (
            self._turn.apply(self._turn.undo(whole)[self._content.slices])
            for whole in plane.read(
                self.predictor.learned, self._turn.pair(self._image.plane_shape)
            )
        )
        return labels, known

    def method_scores(self, label: int, position: Position) -> ScoreMap:
        """Return the method's scores for a class, on one plane by itself."""
        logits = self._logits(position)
        index = self.predictor.header.classes.index(label)
        rivals = np.delete(logits, index, axis=0).max(axis=0, initial=0)
        scores = (logits[index] - rivals) / LOGITS_PER_SCORE
        plane = Box(0, 0, *self.shape)
        grid_shape = fine_grid(plane) if label in self._tracks else self.shape
        return ScoreMap.of(plane, upsample(scores, grid_shape))

    def _scores(self, label: int, position: Position) -> ScoreMap | None:
        track = self._tracks.get(label)
        scores = track.scores(position) if track else self.method_scores(label, position)
        given = self.labels(position)
        if given is None:
            return scores
        labels, known = given
        plane = Box(0, 0, *self.shape)
        found = scores.on(plane) if scores else ABSENT
        return ScoreMap.of(plane, np.where(known, np.where(labels == label, 1, ABSENT), found))

    def _anchors(self, label: int) -> dict[Position, ScoreMap | None]:
        anchors = {}
        for position, plane in self._labelled.items():
            if plane.is_complete and (given := self.labels(position)):
                anchors[position] = ScoreMap.of_mask(given[0] == label)
        return anchors

    def _region(self, position: Position) -> Region:
        return self._image.plane(self._image.in_order(position)).with_box(self._content)

    def _read(self, position: Position) -> Tile:
        return self._viewing.view.read(self._region(position), self._content.shape).tile

    def _ask_the_method(self, position: Position) -> Floats:
        logits = self.predictor.logits(self._region(position), self._viewing)
        return self._turn.apply(logits, (1, 2))


@dataclass(frozen=True)
class _ClassPlanes:
    """The stack as one class's walks see it. See `Planes` for the contract."""

    follower: _Follower
    label: int

    @property
    def shape(self) -> PlaneShape:
        return self.follower.shape

    def close_up(self, position: Position, box: Box) -> "CloseUp":
        from napari_fewshot.following.description import describe

        # A pyramid's plane may have been read from a coarser level.
        picture = resize_nearest(self.follower.tile(position).rgb, self.shape)
        return describe(picture, box, self.follower.predictor.encode_close_up)

    def strokes(self, position: Position) -> Strokes | None:
        given = self.follower.labels(position)
        return Strokes(given[0] == self.label, given[1]) if given else None

    def vote(self, position: Position, *, is_film: bool) -> ScoreMap | None:
        # In a volume, the probe knows little that the walk does not, and would triple its time.
        is_probe = find_method(self.follower.predictor.header.method).is_quick
        if self.follower.is_tiled or (is_probe and not is_film):
            return None
        return self.follower.method_scores(self.label, position)
