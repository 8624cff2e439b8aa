"""Which way an image's axes run in the patient or on the map, and how to turn it upright."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from napari_fewshot.core.arrays import Array

Direction = (
    Literal["right", "left", "anterior", "posterior", "superior", "inferior"]
    | Literal["east", "west", "north", "south"]
)
"""Where an axis leads as its index rises."""
Section = Literal["axial", "coronal", "sagittal"]

PATIENT_AXES: tuple[tuple[Direction, Direction], ...] = (
    ("right", "left"),
    ("anterior", "posterior"),
    ("superior", "inferior"),
)
"""The positive and the negative end of each world axis, as NIfTI has them."""
BACKWARDS = tuple(negative for _, negative in PATIENT_AXES)
MAP_AXES: tuple[tuple[Direction, Direction], ...] = (("east", "west"), ("north", "south"))

SECTIONS: dict[Section, tuple[Direction, Direction]] = {
    "axial": ("posterior", "left"),
    "coronal": ("inferior", "left"),
    "sagittal": ("inferior", "posterior"),
}
"""Where down and across lead in each section, as a radiologist shows it."""
_Number = TypeVar("_Number", int, float)
_NORTH_UP: tuple[Direction, Direction] = ("south", "east")
_OPPOSITE = {one: other for ends in PATIENT_AXES + MAP_AXES for one, other in (ends, ends[::-1])}


class Turn(NamedTuple):
    """One of the eight ways to turn or mirror a plane. The transposition comes first."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    @classmethod
    def from_exif(cls, orientation: int) -> "Turn":
        """Return the turn that an EXIF or TIFF orientation, from 1 to 8, asks for."""
        return cls(
            transposes=orientation in (5, 6, 7, 8),
            flips_rows=orientation in (3, 4, 7, 8),
            flips_columns=orientation in (2, 3, 6, 7),
        )

    def apply(self, array: Array, axes: tuple[int, int] = (0, 1)) -> Array:
        """Turn the planes that lie on two axes of an array."""
        return self._flip(array.swapaxes(*axes) if self.transposes else array, axes)

    def undo(self, array: Array, axes: tuple[int, int] = (0, 1)) -> Array:
        """Turn them back."""
        array = self._flip(array, axes)
        return array.swapaxes(*axes) if self.transposes else array

    def undo_points(self, shares: Array) -> Array:
        """Turn back (row, column) points that are given as shares of the height and the width."""
        shares = np.where([self.flips_rows, self.flips_columns], 1 - shares, shares)
        return shares[:, ::-1] if self.transposes else shares

    def pair(self, values: tuple[_Number, _Number]) -> tuple[_Number, _Number]:
        """Turn a height and a width, or turn them back."""
        return (values[1], values[0]) if self.transposes else values

    def _flip(self, array: Array, axes: tuple[int, int]) -> Array:
        if self.flips_rows:
            array = np.flip(array, axes[0])
        return np.flip(array, axes[1]) if self.flips_columns else array


def directions_of(steps: Array) -> tuple[Direction, ...]:
    """Name the direction of each row of `steps`: (x, y) on a map, or (x, y, z) in a patient."""
    world_axes = MAP_AXES if steps.shape[1] == len(MAP_AXES) else PATIENT_AXES
    cosines = np.abs(steps) / np.linalg.norm(steps, axis=1, keepdims=True)
    named = {}
    # The clearest first, so that two axes of an oblique volume never get the same name.
    for _ in steps:
        axis, world_axis = divmod(int(cosines.argmax()), len(world_axes))
        positive, negative = world_axes[world_axis]
        named[axis] = positive if steps[axis, world_axis] > 0 else negative
        cosines[axis] = cosines[:, world_axis] = -1
    return tuple(named[axis] for axis in range(len(steps)))


def is_along(direction: Direction | None, other: Direction) -> bool:
    """Tell whether two directions lie on one line."""
    return direction in (other, _OPPOSITE[other])


def section_of(plane: Sequence[Direction | None]) -> Section | None:
    """Name the section whose rows and columns run in these two directions."""
    return next((name for name, upright in SECTIONS.items() if _spans(plane, upright)), None)


def upright_turn(plane: Sequence[Direction | None]) -> Turn | None:
    """Return the turn that shows a plane the usual way up, if its two directions are known."""
    for down, across in (*SECTIONS.values(), _NORTH_UP):
        if _spans(plane, (down, across)):
            transposes = is_along(plane[0], across)
            rows, columns = plane[::-1] if transposes else plane
            return Turn(transposes, rows != down, columns != across)
    return None


def _spans(plane: Sequence[Direction | None], wanted: Sequence[Direction]) -> bool:
    return all(any(is_along(direction, one) for direction in plane) for one in wanted)
