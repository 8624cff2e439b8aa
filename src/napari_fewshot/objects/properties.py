"""The size, place, spread and mean intensity of objects, and of any group of them."""

from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Labels


class PixelSums(NamedTuple):
    """Sums over the pixels of some objects. Unlike means, these can be added across planes."""

    area: Array
    """(objects,): in pixels."""
    coordinates: Array
    """(objects, 3): of the planes, the rows and the columns."""
    products: Array
    """(objects, 3, 3): of each coordinate with each. Only gathered for tracking."""
    intensity: Array
    """(objects, channels)"""
    area_with_data: Array
    """(objects, channels): without the pixels that are masked or not finite."""

    @classmethod
    def zeros(cls, count: int, channels: int, *, with_spread: bool = False) -> "PixelSums":
        """Start the sums of `count` objects."""
        products = (3, 3) if with_spread else (0, 0)
        shapes = [(), (3,), products, (channels,), (channels,)]
        return cls(*(np.zeros((count, *shape)) for shape in shapes))

    @property
    def centres(self) -> Array:
        """(objects, 3)"""
        centres: Array = self.coordinates / self.area[:, None]
        return centres

    @property
    def spreads(self) -> Array:
        """(objects, 3, 3): the covariance of each object's coordinates."""
        centres = self.centres
        spreads: Array = self.products / self.area[:, None, None]
        spreads -= centres[:, :, None] * centres[:, None, :]
        return spreads

    @property
    def mean_intensities(self) -> Array:
        """(objects, channels): NaN where no pixel has data."""
        with np.errstate(invalid="ignore"):
            means: Array = self.intensity / self.area_with_data
        return means

    def add_plane(self, objects: Labels, pixels: Array, depth: int) -> None:
        """Add a plane of the objects 1, 2, ... `pixels` are its (height, width, channels)."""
        # Only the objects' own pixels are visited, as most of a plane is background.
        indices = np.flatnonzero(objects > 0)
        owners = objects.take(indices).astype(np.intp) - 1
        np.add.at(self.area, owners, 1.0)
        coordinates = [np.full(len(indices), depth), *np.divmod(indices, objects.shape[1])]
        for axis, values in enumerate(coordinates):
            np.add.at(self.coordinates[:, axis], owners, values.astype(float))
        for first, second in np.ndindex(self.products.shape[1:]):
            products = coordinates[first].astype(float) * coordinates[second]
            np.add.at(self.products[:, first, second], owners, products)
        for channel, plane in enumerate(pixels.reshape(objects.size, -1).T):
            values = np.ma.filled(plane[indices].astype(float), np.nan)
            has_data = np.isfinite(values)
            np.add.at(self.intensity[:, channel], owners, np.where(has_data, values, 0))
            np.add.at(self.area_with_data[:, channel], owners, has_data.astype(float))

    def add_groups(self, parts: "PixelSums", groups: Array) -> None:
        """Add other objects to these. `groups` holds the index here of each of `parts`."""
        for total, values in zip(self, parts, strict=True):
            if total.size:
                np.add.at(total, groups, values)
