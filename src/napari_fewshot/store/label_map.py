"""Read an image's stored labels and states. A worker thread gets one of these, as a snapshot."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from napari_fewshot.core.arrays import Array, Labels, Mask, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.prediction import Doubt
from napari_fewshot.core.region import BLOCK_SIDE, Box, Region
from napari_fewshot.store.blocks import Block, BlockKey

State = Literal["new", "predicted", "edited", "accepted", "reference", "kept"]

EMPTY_BLOCK = Block()
_MAX_PIXELS_REVIEWED_AT_ONCE = (2 * BLOCK_SIDE) ** 2


class LabelMap:
    """An image's blocks. Only those that hold something take any memory."""

    def __init__(
        self,
        image: Image,
        blocks: dict[BlockKey, Block] | None = None,
        tile_shape: PlaneShape | None = None,
    ) -> None:
        self.image = image
        self.blocks = blocks or {}
        self.tile_shape = tile_shape
        """The tiles that the image was last seen in, or None if it was seen whole."""

    @property
    def is_scene(self) -> bool:
        """Whether it is reviewed block by block. A photo that is seen whole is not."""
        limit = _MAX_PIXELS_REVIEWED_AT_ONCE if self.tile_shape else MAX_PLANE_PIXELS
        return math.prod(self.image.plane_shape) > limit

    @property
    def is_corrected(self) -> bool:
        """Whether any of it is a person's work, or may be."""
        return any(block.edits or block.is_locked for block in self.blocks.values())

    @property
    def highest(self) -> int:
        """No label is higher than this."""
        return max((block.highest for block in self.blocks.values()), default=0)

    def snapshot(self) -> "LabelMap":
        """Return the labels as they are now, for another thread to read."""
        return LabelMap(self.image, dict(self.blocks), self.tile_shape)

    def review_units(self) -> Iterator[Region]:
        """Yield what is reviewed and accepted as one: each plane, or each block of a scene."""
        for plane in self.image.planes():
            yield from plane.blocks() if self.is_scene else [plane]

    def unit_at(self, position: tuple[int, ...], row: int, column: int) -> Region:
        """Return the review unit that holds a pixel."""
        plane = self.image.plane(position)
        pixel = plane.with_box(Box(row, column, row + 1, column + 1))
        return next(pixel.blocks()) if self.is_scene else plane

    def blocks_in(self, region: Region) -> list[Block]:
        """List the blocks that a region touches."""
        keys = (BlockKey(region.position, box) for box in region.block_boxes())
        return [self.blocks.get(key, EMPTY_BLOCK) for key in keys]

    def state(self, region: Region) -> State:
        """Say how far a region has come."""
        blocks = self.blocks_in(region)
        if all(block.accepted_at for block in blocks):
            return "accepted"
        if all(block.is_locked for block in blocks):
            return "kept"
        if any(block.edits or block.accepted_at for block in blocks):
            return "edited"
        predicted = [block.predicted for block in blocks if block.predicted]
        if len(predicted) < len(blocks):
            return "new"
        return "reference" if all(each.is_reference for each in predicted) else "predicted"

    def is_locked(self, region: Region) -> bool:
        """Tell whether no run may change any of a region."""
        return all(block.is_locked for block in self.blocks_in(region))

    def doubt(self, region: Region) -> float | None:
        """Return a region's doubt from 0 to 1, or None if it has not been predicted."""
        predicted = (block.predicted for block in self.blocks_in(region))
        total = Doubt.total(each.doubt for each in predicted if each and each.doubt)
        return total.share if total else None

    def labels(self, region: Region) -> Labels:
        """Return a region's labels as the user sees them."""
        dtype = label_dtype(block.highest for block in self.blocks_in(region))
        return self._assemble(region, Block.labels, dtype)

    def by_hand(self, region: Region) -> Mask:
        """Return the pixels of a region that were set by hand."""
        return self._assemble(region, Block.by_hand, bool)

    def accepted(self, region: Region) -> Mask:
        """Return the pixels of a region that lie in accepted blocks."""
        return self._assemble(
            region, lambda block, shape: np.full(shape, block.accepted_at > 0), bool
        )

    def version(self, plane: Region | None = None) -> str:
        """Return a checksum that changes whenever the labels, or one plane's, may have."""
        keys = sorted(self.blocks) if plane is None else list(map(BlockKey.of, plane.blocks()))
        digest = hashlib.sha256()
        for key in keys:
            block = self.blocks.get(key, EMPTY_BLOCK)
            if block.predicted or block.edits:
                digest.update(repr((key.position, *key.box)).encode())
                digest.update(block.predicted.labels.content if block.predicted else b"none")
                digest.update(block.edits.content if block.edits else b"none")
        return digest.hexdigest()

    def _assemble(
        self, region: Region, read: Callable[[Block, PlaneShape], Array], dtype: DTypeLike
    ) -> Array:
        values = np.zeros(region.shape, dtype)
        for part in region.blocks():
            block = self.blocks.get(BlockKey.of(part))
            shared = part.box.intersection(region.box)
            if block and shared:
                in_block = read(block, part.shape)[shared.relative_to(part.box).slices]
                values[shared.relative_to(region.box).slices] = in_block
        return values
