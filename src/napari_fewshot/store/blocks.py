"""What is stored for a block of a plane. None of it changes, so threads and undo share it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from napari_fewshot.core.arrays import Array, Labels, Mask, PlaneShape
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.prediction import Doubt, Prediction
from napari_fewshot.core.region import Box, Region

MAX_UNCERTAINTY = 15
"""Stands for two labels that are equally likely. So few levels compress well."""

_FASTEST_COMPRESSION = 1


class BlockKey(NamedTuple):
    """A block's place in its image."""

    position: tuple[int, ...]
    box: Box

    @classmethod
    def of(cls, block: Region) -> "BlockKey":
        """Return the key of one of `Region.blocks`."""
        return cls(block.position, block.box)


@dataclass(frozen=True, eq=False)
class Packed:
    """Whole numbers, compressed. Labels shrink about 100x, so a whole scene fits in memory."""

    content: bytes
    shape: PlaneShape
    highest: int

    @classmethod
    def of(cls, values: Array) -> Self:
        """Compress a plane."""
        highest = int(values.max())
        raw = values.astype(label_dtype([highest]), copy=False).tobytes()
        height, width = values.shape
        return cls(bytes(zstd_encode(raw, _FASTEST_COMPRESSION)), (height, width), highest)

    def unpack(self) -> Labels:
        """Return the plane, read-only."""
        raw = zstd_decode(self.content)
        return np.frombuffer(raw, label_dtype([self.highest])).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Predicted:
    """The labels that a run gave a block."""

    labels: Packed
    doubt: Doubt | None = None
    uncertainty: Packed | None = None
    """0 to `MAX_UNCERTAINTY`, on a coarse grid over the block."""
    is_reference: bool = False
    """Whether these are the user's own labels, copied from a reference."""


@dataclass(frozen=True, eq=False)
class Block:
    """The labels and the state of one block.

    The prediction and the hand edits are kept apart, so that neither can harm the other.
    """

    predicted: Predicted | None = None
    edits: Packed | None = None
    """The label plus 1 where it was set by hand, and 0 elsewhere."""
    edited_at: int = 0
    accepted_at: int = 0
    """Both in nanoseconds since 1970, or 0."""
    is_kept: bool = False
    """Whether its labels may be someone's work, although nobody is known to have accepted them."""

    @property
    def is_locked(self) -> bool:
        """Whether no run may change it."""
        return self.accepted_at > 0 or self.is_kept

    @property
    def highest(self) -> int:
        """No label in it is higher than this."""
        predicted = self.predicted.labels.highest if self.predicted else 0
        return max(predicted, self.edits.highest - 1 if self.edits else 0)

    def labels(self, shape: PlaneShape) -> Labels:
        """Return what the user sees: the edits over the prediction. It may be read-only."""
        labels = self.predicted.labels.unpack() if self.predicted else np.zeros(shape, np.uint8)
        if self.edits is None:
            return labels
        edits = self.edits.unpack()
        return np.where(edits > 0, edits - 1, labels).astype(label_dtype([self.highest]))

    def by_hand(self, shape: PlaneShape) -> Mask:
        """Return the pixels that were set by hand."""
        return self.edits.unpack() > 0 if self.edits else np.zeros(shape, bool)


@dataclass(frozen=True)
class PackedPrediction:
    """A region's labels, cut into blocks and compressed, which a worker thread can do."""

    region: Region
    blocks: Mapping[BlockKey, Predicted]
    tile_shape: PlaneShape | None = None

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        """Pack a prediction of a plane or a block."""
        region = prediction.region
        doubt = prediction.doubt
        uncertainty = np.rint(prediction.error_chance * 2 * MAX_UNCERTAINTY)
        blocks = {}
        for block in region.blocks():
            box = block.box.relative_to(region.box)
            share = box.area / region.box.area
            blocks[BlockKey.of(block)] = Predicted(
                Packed.of(prediction.labels[box.slices]),
                Doubt(doubt.unsure_area * share, doubt.object_area * share),
                Packed.of(_part_of_grid(uncertainty, region.shape, box)),
            )
        return cls(region, blocks, prediction.tile_shape)

    @classmethod
    def of_labels(cls, region: Region, labels: Labels, *, is_reference: bool = False) -> Self:
        """Pack labels that came from elsewhere, and so have no doubt."""
        blocks = {}
        for block in region.blocks():
            packed = Packed.of(labels[block.box.relative_to(region.box).slices])
            blocks[BlockKey.of(block)] = Predicted(packed, is_reference=is_reference)
        return cls(region, blocks)


def _part_of_grid(grid: Array, shape: PlaneShape, box: Box) -> Array:
    """Return the cells, of a grid over `shape`, that cover a box."""
    row_scale, column_scale = np.divide(grid.shape, shape)
    rows = slice(math.floor(box.top * row_scale), math.ceil(box.bottom * row_scale))
    columns = slice(math.floor(box.left * column_scale), math.ceil(box.right * column_scale))
    return grid[rows, columns]
