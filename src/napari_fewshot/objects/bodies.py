"""Find the connected parts of a volume's labels, a plane at a time, and keep them compressed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from napari_fewshot.core.arrays import Array, Labels, Mask, PlaneShape
from napari_fewshot.core.region import Box


@dataclass(frozen=True, slots=True)
class Body:
    """Some voxels of one class, and where they lie in their volume."""

    label: int
    start: int
    """Its first plane."""
    depth: int
    """The number of planes that it spans."""
    box: Box
    """Its rows and columns."""
    voxels: int
    max_area: int
    """Its pixels in the plane where it has the most."""
    content: bytes

    @classmethod
    def of(cls, label: int, mask: Mask, corner: Sequence[int]) -> "Body":
        """Compress a mask that fills its box. `corner` is its first plane, row and column."""
        start, top, left = map(int, corner)
        depth, height, width = mask.shape
        areas = [int(np.count_nonzero(plane)) for plane in mask]
        content = bytes(zstd_encode(np.packbits(mask, axis=-1).tobytes()))
        box = Box(top, left, top + height, left + width)
        return cls(label, start, depth, box, sum(areas), max(areas), content)

    @property
    def stop(self) -> int:
        """The plane after its last."""
        return self.start + self.depth

    @property
    def corner(self) -> tuple[int, int, int]:
        """Its first plane, row and column."""
        return self.start, self.box.top, self.box.left

    def mask(self, planes: int | slice = slice(None)) -> Mask:
        """Return its voxels within its box, in all of its planes or in some."""
        return np.unpackbits(self._bits()[planes], axis=-1, count=self.box.shape[1]).view(bool)

    def sections(self) -> Iterator[Mask]:
        """Yield its pixels within its box, plane by plane."""
        for bits in self._bits():
            yield np.unpackbits(bits, axis=-1, count=self.box.shape[1]).view(bool)

    def _bits(self) -> Array:
        bits = np.frombuffer(zstd_decode(self.content), np.uint8)
        return bits.reshape(self.depth, self.box.shape[0], -1)


class _Section(NamedTuple):
    """A connected part of one plane."""

    label: int
    plane: int
    box: Box
    mask: Mask


def connected_bodies(planes: Iterable[Labels]) -> Iterator[Body]:
    """Yield each connected part of a class as soon as a plane comes that it does not reach."""
    from skimage.measure import label as label_components

    growing: dict[int, list[_Section]] = {}
    previous = None  # The last plane's labels, and the key in `growing` of each of its pixels.
    for plane, labels in enumerate(planes):
        components = label_components(labels, connectivity=2)
        sections = _sections(labels, components, plane)
        # The nodes of a graph: the background, this plane's sections, then the growing bodies.
        offset = len(sections)
        nodes = 1 + offset + max(growing, default=0)
        links: tuple[Array, Array] = (np.zeros(0, int), np.zeros(0, int))
        if previous is not None:
            previous_labels, previous_keys = previous
            goes_on = (labels == previous_labels) & (labels > 0)
            links = (components[goes_on], previous_keys[goes_on] + offset)
        keys = _groups(links, nodes)

        merged: dict[int, list[_Section]] = defaultdict(list)
        # The longest list comes first and is extended, so that a long body is never copied.
        for key in sorted(growing, key=lambda key: -len(growing[key])):
            new_key = int(keys[key + offset])
            if new_key in merged:
                merged[new_key] += growing[key]
            else:
                merged[new_key] = growing[key]
        growing = {}
        for key, section in zip(keys[1:].tolist(), sections, strict=False):
            growing[key] = merged[key]
            growing[key].append(section)
        yield from (_assemble(ended) for key, ended in merged.items() if key not in growing)
        previous = (labels, keys[components])
    yield from map(_assemble, growing.values())


def union(bodies: Sequence[Body]) -> Body:
    """Make one body of several."""
    if len(bodies) == 1:
        return bodies[0]
    sections = [
        _Section(body.label, plane, body.box, mask)
        for body in bodies
        for plane, mask in enumerate(body.sections(), start=body.start)
    ]
    return _assemble(sections)


def paint(bodies: Sequence[Body], depth: int, shape: PlaneShape) -> Iterator[Labels]:
    """Yield each plane of a volume, with every body's pixels set to its number, from 1."""
    starting = defaultdict(list)
    for number, body in enumerate(bodies, start=1):
        starting[body.start].append((number, body))
    active: list[tuple[int, Body, Iterator[Mask]]] = []
    for plane in range(depth):
        active = [(number, body, masks) for number, body, masks in active if body.stop > plane]
        active += [(number, body, body.sections()) for number, body in starting[plane]]
        numbers = np.zeros(shape, np.uint32)
        for number, body, masks in active:
            numbers[body.box.slices][next(masks)] = number
        yield numbers


def _sections(labels: Labels, components: Labels, plane: int) -> list[_Section]:
    from scipy.ndimage import find_objects

    sections = []
    for number, (rows, columns) in enumerate(find_objects(components), start=1):
        mask = components[rows, columns] == number
        label = int(labels[rows.start, columns][mask[0]][0])
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        sections.append(_Section(label, plane, box, mask))
    return sections


def _groups(links: tuple[Array, Array], nodes: int) -> Labels:
    """Return the connected group that each node of a graph is in. Node 0 is in group 0."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(nodes, nodes))
    groups: Labels = connected_components(graph, directed=False)[1]
    return groups


def _assemble(sections: Sequence[_Section]) -> Body:
    planes = [section.plane for section in sections]
    tops, lefts, bottoms, rights = zip(*(section.box for section in sections), strict=True)
    box = Box(min(tops), min(lefts), max(bottoms), max(rights))
    start = min(planes)
    mask = np.zeros((max(planes) + 1 - start, *box.shape), bool)
    for section in sections:
        mask[section.plane - start][section.box.relative_to(box).slices] |= section.mask
    return Body.of(sections[0].label, mask, (start, box.top, box.left))
