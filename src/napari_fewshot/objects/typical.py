"""Learn the size and shape of a class's objects from their sections in a few planes."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Mask
from napari_fewshot.objects.instances import split_objects
from napari_fewshot.objects.layout import Steps

_MAX_SECTIONS_IN_A_PLANE = 100
_MIN_CROWD = 3
"""Sections in a plane. Organs come alone or in pairs."""
_MIN_ROUNDNESS_IN_A_CROWD = 0.85
"""A ring or a network also falls into many sections, but into less round ones."""
VARIANCE_WITHIN_A_PIXEL = 1 / 12


class TypicalObject(NamedTuple):
    """What one object of a class is like."""

    area: float
    """Of a section, in pixels."""
    radius: float
    """Of the largest circle in a section, in the unit of the steps."""
    is_crowded: bool
    """Whether there are many round ones, like nuclei, which are then likely to touch."""

    def elongation(self, steps: Steps) -> float:
        """Return about how many times longer than wide its sections are."""
        return self.area * steps[1] * steps[2] / (math.pi * self.radius**2)

    def voxels(self, steps: Steps, max_depth: int) -> float:
        """Estimate its volume: as deep as it is thick, but within `max_depth` planes."""
        # An ellipsoid holds two thirds of the cylinder around it.
        depth = 2 / 3 * min(2 * self.radius / steps[0], max_depth)
        return self.area * max(depth, 1)


def typical_object(planes: Iterable[Mask], steps: Steps) -> TypicalObject:
    """Describe the objects in some planes of one class. At least one must hold some."""
    from scipy import ndimage

    areas = []
    radii = []
    roundnesses = []
    counts = []
    for plane in filter(np.any, planes):
        objects = split_objects(plane)
        all_areas = np.bincount(objects[plane]).astype(float)
        counts.append(all_areas.sum() ** 2 / (all_areas**2).sum())  # Specks hardly add to this.
        boxes = ndimage.find_objects(objects)
        stride = math.ceil(len(boxes) / _MAX_SECTIONS_IN_A_PLANE)
        for index in np.argsort(-all_areas[1:], kind="stable")[::stride]:
            section = objects[boxes[index]] == index + 1
            areas.append(all_areas[index + 1])
            radii.append(ndimage.distance_transform_edt(np.pad(section, 1), steps[1:]).max())
            roundnesses.append(roundness(section))
    is_round = np.average(roundnesses, weights=areas) >= _MIN_ROUNDNESS_IN_A_CROWD
    is_crowded = bool(is_round and np.mean(counts) >= _MIN_CROWD)
    # By area, as a plane also cuts the tips of objects, which say little of their size.
    return TypicalObject(_median(areas, areas), _median(radii, areas), is_crowded)


def roundness(mask: Mask) -> float:
    """Return how much of the ellipse or ellipsoid with the same spread a mask would fill.

    It is 1 for any ellipsoid, however stretched, and less for all that is bent, hollow or lobed.
    """
    points = np.argwhere(np.atleast_2d(mask.squeeze()))
    count, dimensions = points.shape
    spread = np.cov(points.T, bias=True) + VARIANCE_WITHIN_A_PIXEL * np.eye(dimensions)
    unit_ball = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
    return float(count / (unit_ball * math.sqrt(np.linalg.det((dimensions + 2) * spread))))


def _median(values: Sequence[float], weights: Sequence[float]) -> float:
    return float(np.quantile(values, 0.5, weights=np.array(weights), method="inverted_cdf"))
