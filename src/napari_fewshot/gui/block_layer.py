"""A labels layer for a large scene or stack, which unpacks only the blocks that are in view.

napari cannot paint on a pyramid, so its tools are led to the annotation here.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import napari.layers
import numpy as np
import PIL.Image
from napari.utils.notifications import show_warning
from numpy.typing import ArrayLike
from PIL import ImageDraw

from napari_fewshot.core.arrays import Array, Index, Mask
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.region import BLOCK_SIDE
from napari_fewshot.gui.canvas_layer import brush
from napari_fewshot.gui.reader import pyramid_steps
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.block_array import BlockArray, BlockReader, read_labels
from napari_fewshot.store.canvas import regions_at

FILL_REACH = 2 * BLOCK_SIDE


def block_pyramid(
    annotation: Annotation, dtype: type | np.dtype, read: BlockReader = read_labels
) -> BlockArray | list[BlockArray]:
    """Return the data of a layer that reads an annotation's blocks."""
    steps = pyramid_steps(annotation.image.plane_shape)
    levels = [BlockArray(annotation, dtype, step, read) for step in steps]
    return levels if len(levels) > 1 else levels[0]


class Labels(napari.layers.Labels):
    """The result layer of a large image, which reads and paints the annotation's blocks.

    It must be called Labels: napari takes a layer's type from its class's name.
    """

    is_attached = True

    def __init__(
        self,
        annotation: Annotation,
        shown_axes: Callable[[], tuple[int, int]],
        **properties: object,
    ) -> None:
        self._annotation = annotation
        self._shown_axes = shown_axes
        self._open_strokes = 0
        self._least_type: np.dtype = np.dtype(np.uint16)
        super().__init__(block_pyramid(annotation, self._wanted_type()), **properties)
        annotation.changed.connect(self._follow_type)

    def detach(self) -> None:
        """Do nothing: this layer has no array but the annotation's."""

    def collect_edits(self) -> None:
        """Do nothing: every edit goes straight to the annotation."""

    def make_room_for(self, label: int) -> None:
        """Change to a wider type, if a label needs one."""
        self._least_type = np.promote_types(self._least_type, label_dtype([label]))
        self._follow_type()

    def show_again(self) -> None:
        """Read the annotation anew, as its type or its planes have changed."""
        self.data = block_pyramid(self._annotation, self._wanted_type())
        self.editable = True

    def undo(self) -> None:
        """Take back the last stroke or run."""
        self._annotation.undo()

    def redo(self) -> None:
        """Repeat what was last taken back."""
        self._annotation.redo()

    def get_value(self, *arguments: object, **options: object) -> object:
        """Return the label at a position, without the level, which the picker cannot use."""
        value = super().get_value(*arguments, **options)
        return value[1] if isinstance(value, tuple) else value

    @contextmanager
    def block_history(self) -> Iterator[None]:
        """Make one stroke of all the edits in a `with` block."""
        self._open_strokes += 1
        try:
            yield
        finally:
            self._open_strokes -= 1
            if not self._open_strokes:
                self._annotation.end_stroke()

    def paint(self, coord: Sequence[float], new_label: int, refresh: bool = True) -> None:
        """Paint a round dab."""
        self._apply_tool(*brush(self, coord, self._shown_axes()), new_label)

    def fill(self, coord: Sequence[float], new_label: int, refresh: bool = True) -> None:
        """Fill a connected area, up to `FILL_REACH` pixels from the click."""
        from skimage.segmentation import flood

        centre = np.rint(coord).astype(int)
        if (centre < 0).any() or (centre >= self._annotation.image.shape).any():
            return
        index = self._box(centre, centre - FILL_REACH, centre + FILL_REACH + 1)
        labels = self._read(index)
        seed = tuple(centre - [part.start for part in index])
        if labels[seed] == new_label:
            return
        area = flood(labels, seed, connectivity=1) if self.contiguous else labels == labels[seed]
        self._apply_tool(index, area, new_label)
        for axis in self._shown_axes():
            edges = {
                0: index[axis].start > 0,
                -1: index[axis].stop < self._annotation.image.shape[axis],
            }
            if any(is_cut and area.take(edge, axis).any() for edge, is_cut in edges.items()):
                show_warning(f"In so large an image, a fill stops {FILL_REACH} pixels away.")
                return

    def paint_polygon(self, points: ArrayLike, new_label: int) -> None:
        """Paint a polygon, a block at a time."""
        corners = np.array(points, int)
        rows, columns = self._shown_axes()
        box = self._box(corners[0], corners.min(axis=0), corners.max(axis=0) + 1)
        tops = range(box[rows].start, box[rows].stop, BLOCK_SIDE)
        lefts = range(box[columns].start, box[columns].stop, BLOCK_SIDE)
        with self.block_history():
            for top, left in product(tops, lefts):
                start = corners[0].copy()
                start[[rows, columns]] = top, left
                index = self._box(start, start, start + BLOCK_SIDE)
                shape = [part.stop - part.start for part in index]
                picture = PIL.Image.new("1", (shape[columns], shape[rows]))
                outline = (corners - start)[:, [columns, rows]]
                ImageDraw.Draw(picture).polygon(outline.ravel().tolist(), fill=1)
                self._apply_tool(index, np.asarray(picture).reshape(shape), new_label)

    def data_setitem(
        self, indices: Sequence[Array], value: ArrayLike, refresh: bool = True
    ) -> None:
        """Set some pixels, given as an array of indices for each axis."""
        if not len(indices[0]):
            return
        index = tuple(slice(int(steps.min()), int(steps.max()) + 1) for steps in indices)
        inside = tuple(steps - part.start for steps, part in zip(indices, index, strict=True))
        where = np.zeros([part.stop - part.start for part in index], bool)
        labels = np.zeros(where.shape, label_dtype([int(np.max(value))]))
        where[inside] = True
        labels[inside] = value
        self._set(index, where, labels)

    def _follow_type(self) -> None:
        if self.dtype != self._wanted_type():
            self.show_again()

    def _wanted_type(self) -> np.dtype:
        return np.promote_types(self._least_type, label_dtype([self._annotation.highest]))

    def _box(self, point: Array, start: Array, stop: Array) -> tuple[slice, ...]:
        """Return a box on the shown axes, within the image, on the plane through a point."""
        shape = self._annotation.image.shape
        is_shown = np.isin(range(len(shape)), self._shown_axes())
        starts = np.where(is_shown, start, point).clip(0, shape).tolist()
        stops = np.where(is_shown, stop, point + 1).clip(0, shape).tolist()
        return tuple(map(slice, starts, stops))

    def _read(self, index: Index) -> Array:
        return BlockArray(self._annotation, self.dtype)[index]

    def _apply_tool(self, index: Index, where: Mask, label: int) -> None:
        if self.preserve_labels:  # The eraser may then remove only the selected label.
            where = where & (self._read(index) == (0 if label else self.selected_label))
        self._set(index, where, np.broadcast_to(label, where.shape))

    def _set(self, index: Index, where: Mask, labels: Array) -> None:
        image = self._annotation.image
        planes_where = np.moveaxis(where, image.plane_axes, (-2, -1))
        planes_labels = np.moveaxis(labels, image.plane_axes, (-2, -1))
        numbers = np.ndindex(planes_where.shape[:-2])
        with self.block_history():
            for number, region in zip(numbers, regions_at(image, index), strict=False):
                if planes_where[number].any():
                    self._annotation.paint(region, planes_where[number], planes_labels[number])
