"""Keep each pixel's object number, to show it and to reuse it in the next measuring."""

from collections.abc import Iterable
from itertools import count

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from napari_fewshot.core.arrays import Labels, PlaneShape
from napari_fewshot.objects.layout import Position
from napari_fewshot.objects.linking import link_objects

_FASTEST_COMPRESSION = 1


class Numbering:
    """The numbered objects of an image. Its planes are compressed, so a long stack fits."""

    def __init__(self, plane_shape: PlaneShape) -> None:
        self.highest = 0
        """The highest number so far, be its object gone."""
        self._plane_shape = plane_shape
        self._planes: dict[Position, tuple[bytes, Labels]] = {}

    def add(self, position: Position, objects: Labels, numbers: Labels) -> None:
        """Keep a plane of the objects 1, 2, ... Later changes to their `numbers` show in it."""
        content = zstd_encode(objects.astype(np.uint32, copy=False).tobytes(), _FASTEST_COMPRESSION)
        self._planes[position] = (bytes(content), numbers)

    def plane(self, position: Position) -> Labels:
        """Return the object number of each pixel of a plane."""
        numbered = np.zeros(self._plane_shape, np.uint32)
        if position in self._planes:
            content, numbers = self._planes[position]
            objects = np.frombuffer(zstd_decode(content), np.uint32).reshape(self._plane_shape)
            is_object = objects > 0
            numbered[is_object] = numbers[objects[is_object] - 1]
        return numbered

    def carry_over(self, earlier: "Numbering", all_numbers: Iterable[Labels]) -> None:
        """Change numbers, in place, to those of the same objects earlier. New ones come last."""
        links = link_objects((earlier.plane(each), self.plane(each)) for each in self._planes)
        unused = count(earlier.highest + 1)
        changed = [links.get(number) or next(unused) for number in range(1, self.highest + 1)]
        lookup = np.array([0, *changed])
        for numbers in all_numbers:
            numbers[:] = lookup[numbers]
        self.highest = next(unused) - 1
