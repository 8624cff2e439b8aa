"""What a walk needs to know of a stack. Files and methods are not its concern."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from napari_fewshot.core.arrays import Mask, PlaneShape, Shape
from napari_fewshot.core.region import Box
from napari_fewshot.following.score_map import ScoreMap

if TYPE_CHECKING:
    from napari_fewshot.following.description import CloseUp

Position = tuple[int, ...]
"""Where a plane lies on each stack axis, in the patient's order if there is one."""


class Course(NamedTuple):
    """The stack axes along which planes continue one another."""

    stack_shape: Shape
    axis: int
    is_film: bool
    """Whether `axis` is time."""
    time_axis: int | None = None
    """In 4D, where `axis` is the depth."""


class Strokes(NamedTuple):
    """A part of a plane that is labelled, by a brush or by a plane that crosses it."""

    mask: Mask
    known: Mask


class Planes(Protocol):
    """A stack's planes, upright, with what is known of one class on them."""

    @property
    def shape(self) -> PlaneShape:
        """The height and the width of a plane."""

    def close_up(self, position: Position, box: Box) -> "CloseUp":
        """Describe a box of a plane."""

    def strokes(self, position: Position) -> Strokes | None:
        """Return the labels of a plane that is labelled in part."""

    def vote(self, position: Position, *, is_film: bool) -> ScoreMap | None:
        """Return the method's scores for a plane by itself, if they are worth their time."""
