"""The spacing and the place of DICOM frames, wherever a header keeps them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.image import PixelSize
from napari_fewshot.core.orientation import Direction
from napari_fewshot.io.formats.volumes import LPS_TO_RAS, MILLIMETRE, without_tilt

_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
)
_LETTERS: dict[str, Direction] = {
    "R": "right",
    "L": "left",
    "A": "anterior",
    "P": "posterior",
    "H": "superior",
    "F": "inferior",
}
_CENTIMETRES = 3  # The code of an ultrasound region's unit.
_CENTIMETRE = 1e-2
_MAX_OFFSET_IN_SLICES = 0.25


class Frame:
    """One frame's attributes. An enhanced file keeps them in groups, shared or of each frame."""

    def __init__(self, dataset: Dataset, number: int = 0) -> None:
        own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1]
        groups = [*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])]
        items = [item for group in groups for name in _GROUPS for item in group.get(name) or []]
        self._places = [*items, dataset]

    def get(self, name: str) -> Any:
        """Return an attribute, or None if it is missing or empty."""
        values = (place.get(name) for place in self._places)
        return next((value for value in values if value not in (None, "")), None)

    def numbers(self, name: str, count: int) -> Array | None:
        """Return an attribute if it is so many finite numbers."""
        value = self.get(name)
        values = np.array([] if value is None else value, float, ndmin=1)
        return values if len(values) == count and np.isfinite(values).all() else None

    def length(self, *names: str) -> float | None:
        """Return the first of some lengths that is set, in metres."""
        values = (self.numbers(name, 1) for name in names)
        return next(
            (abs(float(it[0])) * MILLIMETRE for it in values if it is not None and it), None
        )

    @property
    def position(self) -> Array | None:
        """Where the first pixel lies."""
        return self.numbers("ImagePositionPatient", 3)

    @property
    def orientation(self) -> Array | None:
        """The directions in which the columns and the rows are counted, as (2, 3)."""
        values = self.numbers("ImageOrientationPatient", 6)
        return None if values is None or not values.any() else values.reshape(2, 3)

    @property
    def pixel_size(self) -> PixelSize | None:
        """A pixel's height and width."""
        for name in ("PixelSpacing", "ImagerPixelSpacing"):
            sizes = self.numbers(name, 2)
            if sizes is not None and sizes.all():
                height, width = (np.abs(sizes) * MILLIMETRE).tolist()
                return height, width
        # An ultrasound screen may also show a trace over time, or two depths side by side.
        found = {
            (abs(region.PhysicalDeltaY) * _CENTIMETRE, abs(region.PhysicalDeltaX) * _CENTIMETRE)
            for region in self.get("SequenceOfUltrasoundRegions") or []
            if region.get("PhysicalUnitsXDirection") == _CENTIMETRES
            and region.get("PhysicalUnitsYDirection") == _CENTIMETRES
        }
        return found.pop() if len(found) == 1 else None

    @property
    def radiograph_directions(self) -> tuple[Direction, ...]:
        """Where the rows and the columns lead in an image that has no position."""
        codes = self.get("PatientOrientation") or []
        letters = [code[:1] for code in codes][::-1]
        is_known = len(letters) == 2 and set(letters) <= set(_LETTERS)
        return tuple(_LETTERS[letter] for letter in letters) if is_known else ()


def affine_of_frames(frames: Sequence[Frame]) -> Array | None:
    """Return the matrix from voxels to the patient, if the frames are evenly spaced."""
    first = frames[0]
    orientation = first.orientation
    sizes = first.pixel_size
    positions = np.array([frame.position for frame in frames if frame.position is not None])
    if orientation is None or sizes is None or len(positions) != len(frames):
        return None
    thickness = first.length("SpacingBetweenSlices", "SliceThickness") or MILLIMETRE
    step = np.cross(*orientation) * thickness / MILLIMETRE
    if len(frames) > 1:
        step = (positions[-1] - positions[0]) / (len(frames) - 1)
        expected = positions[0] + np.outer(range(len(frames)), step)
        offset = np.linalg.norm(positions - expected, axis=1).max()
        if offset >= _MAX_OFFSET_IN_SLICES * np.linalg.norm(step):
            return None
    affine = np.eye(4)
    affine[:3, 0] = orientation[0] * sizes[1] / MILLIMETRE
    affine[:3, 1] = orientation[1] * sizes[0] / MILLIMETRE
    affine[:3, 2] = step
    affine[:3, 3] = positions[0]
    in_ras: Array = LPS_TO_RAS @ affine
    return in_ras


def slice_distance(affine: Array) -> float:
    """Return the distance between planes in metres. A tilted gantry also shifts them sideways."""
    return float(np.linalg.norm(without_tilt(affine)[:3, 2])) * MILLIMETRE
