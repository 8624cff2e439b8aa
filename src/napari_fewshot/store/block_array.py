"""Show stored blocks as an ordinary array, for napari and the file writers."""

import math
import threading
from collections.abc import Callable
from itertools import product

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import DTypeLike

from napari_fewshot.core.arrays import Array, Index, PlaneShape
from napari_fewshot.core.labels import upsample
from napari_fewshot.core.region import Box
from napari_fewshot.io.file_array import full_index
from napari_fewshot.store.blocks import MAX_UNCERTAINTY, Block, BlockKey
from napari_fewshot.store.label_map import LabelMap

_CACHE_BYTES = 64 * 2**20

BlockReader = Callable[[Block, PlaneShape, int], Array]
"""Gives every nth pixel of a block of some shape."""


@cached(LRUCache(_CACHE_BYTES, getsizeof=lambda labels: labels.nbytes), lock=threading.Lock())
def read_labels(block: Block, shape: PlaneShape, step: int) -> Array:
    """Read a block's labels. They are cached, so a stroke on a scene unpacks only its own block."""
    return block.labels(shape)[::step, ::step].copy()


def read_uncertainty(block: Block, shape: PlaneShape, step: int) -> Array:
    """Read a block's uncertainty, from 0 to 255."""
    thinned_shape = (math.ceil(shape[0] / step), math.ceil(shape[1] / step))
    if block.predicted is None or block.predicted.uncertainty is None:
        return np.zeros(thinned_shape, np.uint8)
    return upsample(block.predicted.uncertainty.unpack() * (255 // MAX_UNCERTAINTY), thinned_shape)


class BlockArray:
    """A read-only array of an image's labels, which unpacks only the blocks that are indexed."""

    def __init__(
        self, source: LabelMap, dtype: DTypeLike, step: int = 1, read: BlockReader = read_labels
    ) -> None:
        """With a `step`, a power of two, it is the pyramid level that has every nth pixel."""
        self.source = source
        self._step = step
        self._read = read
        self._plane_axes = source.image.plane_axes
        self.dtype = np.dtype(dtype)
        self.shape = tuple(
            math.ceil(size / step) if axis in self._plane_axes else size
            for axis, size in enumerate(source.image.shape)
        )
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, _memo: object) -> "BlockArray":
        return BlockArray(self.source.snapshot(), self.dtype, self._step, self._read)

    def __getitem__(self, index: Index | int | slice) -> Array:
        parts = full_index(index, self.shape)
        spans = [
            range(part.start, part.stop) if isinstance(part, slice) else range(part, part + 1)
            for part in parts
        ]
        values = np.zeros([len(span) for span in spans], self.dtype)
        rows, columns = (spans[axis] for axis in self._plane_axes)
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        stack = [span for axis, span in enumerate(spans) if axis not in self._plane_axes]
        planes = np.moveaxis(values, self._plane_axes, (-2, -1))
        for number, position in zip(np.ndindex(planes.shape[:-2]), product(*stack), strict=True):
            self._fill(planes[number], position, box)
        steps = [slice(None, None, part.step) if isinstance(part, slice) else 0 for part in parts]
        return values[tuple(steps)]

    def _fill(self, plane: Array, position: tuple[int, ...], box: Box) -> None:
        """Copy the blocks under a box of this level into `plane`."""
        step = self._step
        whole = self.source.image.plane(position)
        covered = whole.box.intersection(Box(*(edge * step for edge in box)))
        for part in whole.with_box(covered).block_boxes() if covered else ():
            block = self.source.blocks.get(BlockKey(position, part))
            if block is None:
                continue
            block_box = Box(*(math.ceil(edge / step) for edge in part))
            if shared := block_box.intersection(box):
                values = self._read(block, part.shape, step)
                plane[shared.relative_to(box).slices] = values[shared.relative_to(block_box).slices]
