"""Change an image's labels, as predictions come and hands correct them."""

import time
from dataclasses import replace

import numpy as np
from psygnal import Signal

from napari_fewshot.core.arrays import Labels, Mask, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.region import Region
from napari_fewshot.store.block_array import BlockArray
from napari_fewshot.store.blocks import Block, BlockKey, Packed, PackedPrediction
from napari_fewshot.store.history import History, Step
from napari_fewshot.store.label_map import EMPTY_BLOCK, LabelMap


class Annotation(LabelMap):
    """An image's predictions, hand edits and states. Change it from one thread only."""

    about_to_change = Signal(Region)
    changed = Signal(Region)
    painted = Signal(Region)
    stroke_ended = Signal()
    run_undone = Signal(object)

    def __init__(
        self,
        name: str,
        image: Image,
        blocks: dict[BlockKey, Block] | None = None,
        tile_shape: PlaneShape | None = None,
    ) -> None:
        super().__init__(image, blocks, tile_shape)
        self.name = name
        self.class_names: dict[int, str] = {}
        """Those of the data that it belongs to, which share this dict."""
        self.history: History | None = None
        """Only an image that has been on show keeps steps to undo."""
        self.background_label = 0
        """Painting with it erases. Scribbles have 1 for the background."""
        self._stroke = Step()

    def write(self, prediction: PackedPrediction, run: object = None) -> None:
        """Put a prediction under the hand edits. Accepted and kept blocks stay as they are."""
        history = self.history if run is not None else None
        if history and history.was_undone(run):
            return
        self.about_to_change.emit(prediction.region)
        for key, predicted in prediction.blocks.items():
            block = self.blocks.get(key, EMPTY_BLOCK)
            if block.is_locked:
                continue
            if history:
                history.step_of(run).remember(key, block)
                history.trim()
            self.blocks[key] = replace(block, predicted=predicted)
            if predicted.doubt:
                self.tile_shape = prediction.tile_shape
        self.changed.emit(prediction.region)

    def paint(self, region: Region, where: Mask, labels: Labels | int) -> None:
        """Set some of a region's pixels by hand, as a part of the stroke under way."""
        self.about_to_change.emit(region)
        if self.background_label:
            labels = np.where(labels == self.background_label, 0, labels)
        values = np.broadcast_to(labels, region.shape)
        for part in region.blocks():
            shared = part.box.intersection(region.box) or part.box
            in_region = shared.relative_to(region.box).slices
            is_set = where[in_region]
            if not is_set.any():
                continue
            key = BlockKey.of(part)
            block = self.blocks.get(key, EMPTY_BLOCK)
            new_labels = values[in_region][is_set]
            dtype = label_dtype([int(new_labels.max()) + 1, block.highest + 1])
            edits = (
                block.edits.unpack().astype(dtype) if block.edits else np.zeros(part.shape, dtype)
            )
            edits[shared.relative_to(part.box).slices][is_set] = new_labels.astype(dtype) + 1
            self._stroke.remember(key, block)
            self.blocks[key] = replace(block, edits=Packed.of(edits), edited_at=time.time_ns())
        self.painted.emit(region)
        self.changed.emit(region)

    def end_stroke(self) -> None:
        """Make one undo step of all that was painted since the last."""
        stroke = self._stroke
        if stroke.other_side:
            self._stroke = Step()
            if self.history:
                self.history.add(stroke)
            self.stroke_ended.emit()

    def accept(self, region: Region) -> None:
        """Mark a region as right. No run changes it, and refits learn from it."""
        self._set_state(region, time.time_ns(), is_kept=False)

    def keep(self, region: Region) -> None:
        """Keep runs off a region, without claiming that it is right."""
        self._set_state(region, 0, is_kept=True)

    def reopen(self, region: Region) -> None:
        """Let runs change a region again, but for its hand edits."""
        self._set_state(region, 0, is_kept=False)

    def undo(self) -> None:
        """Take back the last stroke or run."""
        if self.history and (step := self._swap_last(self.history.done)):
            self.history.undone.append(step)
            if step.run is not None:
                self.run_undone.emit(step.run)

    def redo(self) -> None:
        """Repeat the step that was last taken back."""
        if self.history and (step := self._swap_last(self.history.undone)):
            self.history.done.append(step)

    def set_image(self, image: Image) -> None:
        """Follow new pixels of the same shape, whose planes may be cut along other axes."""
        before = self.snapshot()
        self.image = image
        if image.plane_axes == before.image.plane_axes:
            return
        self.blocks = {}
        self.history = History() if self.history else None
        if not before.blocks:
            return
        labels = BlockArray(before, label_dtype([before.highest]))[:]
        # The new planes cut across the accepted ones, which therefore become hand edits.
        by_hand = np.zeros(image.shape, bool)
        for plane in before.image.planes():
            by_hand[plane.index] = before.by_hand(plane) | before.accepted(plane)
        for plane in image.planes():
            packed = PackedPrediction.of_labels(plane, labels[plane.index])
            for part in plane.blocks():
                key = BlockKey.of(part)
                edits = _edits_from(labels[part.index], by_hand[part.index])
                self.blocks[key] = Block(packed.blocks[key], edits)

    def _set_state(self, region: Region, accepted_at: int, *, is_kept: bool) -> None:
        self.about_to_change.emit(region)
        self.end_stroke()
        for key in map(BlockKey.of, region.blocks()):
            block = self.blocks.get(key, EMPTY_BLOCK)
            self.blocks[key] = replace(block, accepted_at=accepted_at, is_kept=is_kept)
        self.changed.emit(region)

    def _swap_last(self, steps: list[Step]) -> Step | None:
        """Take the last of some steps, and exchange its blocks' contents with the present ones."""
        for key in list(steps[-1].other_side) if steps else ():
            self.about_to_change.emit(self._region(key))
        self.end_stroke()  # What that brought to light is now the last step.
        if not steps:
            return None
        step = steps.pop()
        for key, other in step.other_side.items():
            block = self.blocks[key]
            if step.run is None:
                self.blocks[key] = replace(block, edits=other.edits)
            elif not block.is_locked:
                self.blocks[key] = replace(block, predicted=other.predicted)
            else:
                continue
            step.other_side[key] = block
            self.changed.emit(self._region(key))
        return step

    def _region(self, key: BlockKey) -> Region:
        return Region(self.image, key.position, key.box)


def _edits_from(labels: Labels, by_hand: Mask) -> Packed | None:
    if not by_hand.any():
        return None
    return Packed.of(np.where(by_hand, labels.astype(np.uint64) + 1, 0))
