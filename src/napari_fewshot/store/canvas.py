"""A plain array of an annotation's labels, for napari's tools and users' scripts to paint on."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.region import Box, Region
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import BlockKey


class Canvas:
    """An array that is kept in step with an annotation.

    Wherever the array differs from its annotation, that is a hand edit.
    """

    def __init__(self, annotation: Annotation) -> None:
        self._annotation = annotation
        self._touched: dict[BlockKey, Mask] = {}
        self._is_reporting = False
        self.array: Labels = np.zeros(annotation.image.shape, label_dtype([annotation.highest]))
        for position, box in annotation.blocks:
            self._draw(Region(annotation.image, position, box))
        annotation.about_to_change.connect(self.notice)
        annotation.changed.connect(self._draw)

    def close(self) -> None:
        """Take in the last edits, and stop following the annotation."""
        self.end_stroke(self._annotation.image.planes())
        self._annotation.about_to_change.disconnect(self.notice)
        self._annotation.changed.disconnect(self._draw)

    def touch(self, region: Region, where: Mask) -> None:
        """Count pixels as set by hand though they were right, or a rerun might change them."""
        for block in region.blocks():
            if shared := block.box.intersection(region.box):
                touched = self._touched.setdefault(BlockKey.of(block), np.zeros(block.shape, bool))
                in_region = where[shared.relative_to(region.box).slices]
                touched[shared.relative_to(block.box).slices] |= in_region

    def end_stroke(self, regions: Iterable[Region] = ()) -> None:
        """Make one undo step of what was touched, and of any change in these regions."""
        image = self._annotation.image
        touched = [Region(image, position, box) for position, box in self._touched]
        blocks = dict.fromkeys(block for region in regions for block in region.blocks())
        for block in blocks | dict.fromkeys(touched):
            self.notice(block)
        self._annotation.end_stroke()

    def notice(self, region: Region) -> None:
        """Report to the annotation what has changed in the blocks of a region."""
        if self._is_reporting:
            return
        self._is_reporting = True
        try:
            for block in region.blocks():
                shown = self.array[block.index]
                by_hand = shown != self._annotation.labels(block)
                if (touched := self._touched.pop(BlockKey.of(block), None)) is not None:
                    by_hand |= touched
                if by_hand.any():
                    self._annotation.paint(block, by_hand, shown)
                    if self._annotation.background_label:
                        shown[shown == self._annotation.background_label] = 0
        finally:
            self._is_reporting = False

    def _draw(self, region: Region) -> None:
        if self._is_reporting:  # The change came from this array.
            return
        labels = self._annotation.labels(region)
        if labels.max() > np.iinfo(self.array.dtype).max:
            self.array = self.array.astype(labels.dtype)
        self.array[region.index] = labels


def regions_at(image: Image, index: Iterable[int | slice | Array]) -> Iterator[Region]:
    """Yield boxes that hold all the pixels at an index of an image's labels, one on each plane."""
    touched = [
        np.unique(np.arange(size)[part]).tolist()
        for size, part in zip(image.shape, index, strict=True)
    ]
    if not all(touched):
        return
    rows, columns = (touched[axis] for axis in image.plane_axes)
    box = Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1)
    stack = [steps for axis, steps in enumerate(touched) if axis not in image.plane_axes]
    for position in product(*stack):
        yield Region(image, position, box)
