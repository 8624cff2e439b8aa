"""The area, centroid and mean intensity of objects, and of any group of them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from napari_fewshot.core.arrays import Array, Labels
from napari_fewshot.core.region import Box

Key = TypeVar("Key", bound=Hashable)


class PixelSums(NamedTuple):
    """Sums over the pixels of some objects. Unlike means, these can be added across planes."""

    area: Array
    """(1, objects)"""
    coordinates: Array
    """(2, objects): of the rows, and of the columns."""
    intensity: Array
    """(channels, objects)"""
    area_with_data: Array
    """(channels, objects): without the pixels that are masked or not finite."""


class Properties(NamedTuple):
    """What was measured of one object, or of a group."""

    area: float
    """In pixels."""
    centroid: list[float]
    """(row, column)"""
    mean_intensity: list[float]
    """For each channel. NaN where no pixel has data."""


def sum_pixels(objects: Labels, pixels: Array, box: Box) -> PixelSums:
    """Sum over the objects 1, 2, ... in a box. `pixels` are its (height, width, channels)."""
    from scipy.ndimage import sum_labels

    # Only the objects' own pixels are visited, as most of a plane is background.
    indices = np.flatnonzero(objects > 0)
    rows, columns = np.divmod(indices, objects.shape[1])
    owners = objects.take(indices).astype(np.intp)
    numbers = np.arange(1, owners.max() + 1)
    area = np.bincount(owners)[numbers]
    coordinates = [
        sum_labels(rows, owners, numbers) + box.top * area,
        sum_labels(columns, owners, numbers) + box.left * area,
    ]
    intensity = []
    area_with_data = []
    for channel in pixels.reshape(objects.size, -1).T:
        values = np.ma.filled(channel[indices].astype(float), np.nan)
        has_data = np.isfinite(values)
        values[~has_data] = 0
        intensity.append(sum_labels(values, owners, numbers))
        area_with_data.append(area if has_data.all() else sum_labels(has_data, owners, numbers))
    return PixelSums(*map(np.array, ([area], coordinates, intensity, area_with_data)))


def properties_by(keys: Sequence[Key], sums: Sequence[PixelSums]) -> dict[Key, Properties]:
    """Measure together the objects that share a key. `keys` has one for each object of `sums`."""
    if not keys:
        return {}
    from scipy.ndimage import sum_labels

    group_of = {key: group for group, key in enumerate(dict.fromkeys(keys))}
    groups = np.array([group_of[key] for key in keys])
    all_groups = np.arange(len(group_of))

    def total(parts: Sequence[Array]) -> Array:
        return np.array([sum_labels(values, groups, all_groups) for values in np.hstack(parts)])

    area, coordinates, intensity, area_with_data = map(total, zip(*sums, strict=True))
    centroids = coordinates / area
    with np.errstate(invalid="ignore"):
        means = intensity / area_with_data
    measured = map(Properties, area[0].tolist(), centroids.T.tolist(), means.T.tolist())
    return dict(zip(group_of, measured, strict=True))
