"""A labels layer over a plain array, whose undo knows strokes from predictions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import napari.layers
import numpy as np
from napari.utils.events import Event

from napari_fewshot.core.arrays import Array, Index, Mask
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.region import Region
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.canvas import Canvas, regions_at


class Labels(napari.layers.Labels):
    """The result layer of an image that fits a plain array.

    It must be called Labels: napari takes a layer's type from its class's name.
    """

    def __init__(self, annotation: Annotation, **properties: object) -> None:
        self._annotation = annotation
        self._canvas: Canvas | None = Canvas(annotation)
        self._open_edits = 0
        self._painted: list[Region] = []
        super().__init__(self._canvas.array, **properties)
        self.events.paint.connect(self._note_painted)
        self.events.data.connect(self._adopt_data)
        annotation.changed.connect(self._follow_type)

    @property
    def is_attached(self) -> bool:
        """Whether what is painted here still reaches the annotation."""
        return self._canvas is not None

    def attach(self, annotation: Annotation) -> None:
        """Show another annotation, after `detach`."""
        self._annotation = annotation
        self._canvas = Canvas(annotation)
        annotation.changed.connect(self._follow_type)
        self._painted = []
        self.data: Array = self._canvas.array
        self.features: object = {}

    def detach(self) -> None:
        """Hand over the last edits, and go on as an ordinary layer."""
        if self._canvas:
            self._canvas.close()
            self._annotation.changed.disconnect(self._follow_type)
        self._canvas = None

    def collect_edits(self) -> None:
        """Hand over any edit that napari did not announce, such as a script's."""
        if self._canvas:
            self._canvas.end_stroke(self._annotation.image.planes())

    def make_room_for(self, label: int) -> None:
        """Change to a wider type, if a label needs one."""
        if label > np.iinfo(self.data.dtype).max:
            self.data = self.data.astype(label_dtype([label]))

    def undo(self) -> None:
        """Take back the last stroke or run."""
        if self._canvas:
            self._annotation.undo()
        else:
            super().undo()

    def redo(self) -> None:
        """Repeat what was last taken back."""
        if self._canvas:
            self._annotation.redo()
        else:
            super().redo()

    def paint(self, coord: Sequence[float], new_label: int, refresh: bool = True) -> None:
        """Paint a dab, and count all of it as set by hand. napari reports only what changed."""
        with self._editing():
            super().paint(coord, new_label, refresh)
            if self._canvas and not self.preserve_labels:
                image = self._annotation.image
                index, under_brush = brush(self, coord, image.plane_axes)
                for region in regions_at(image, index):
                    has_label = self._canvas.array[region.index] == new_label
                    self._canvas.touch(region, under_brush.reshape(region.shape) & has_label)

    def fill(self, *arguments: object, **options: object) -> None:
        """Fill a connected area."""
        with self._editing():
            super().fill(*arguments, **options)

    def paint_polygon(self, *arguments: object, **options: object) -> None:
        """Paint a polygon."""
        with self._editing():
            super().paint_polygon(*arguments, **options)

    def data_setitem(self, *arguments: object, **options: object) -> None:
        """Set some pixels."""
        with self._editing():
            super().data_setitem(*arguments, **options)

    @contextmanager
    def block_history(self) -> Iterator[None]:
        """Make one stroke of all the edits in a `with` block."""
        with self._editing(is_whole_stroke=True), super().block_history():
            yield

    @contextmanager
    def _editing(self, *, is_whole_stroke: bool = False) -> Iterator[None]:
        """Wait for an edit to return, as napari announces it before it reaches the data."""
        self._open_edits += 1
        try:
            yield
        finally:
            self._open_edits -= 1
            if is_whole_stroke or self._painted:
                self._end_stroke()

    def _follow_type(self) -> None:
        """Take the canvas's new array, if a high label has made it change its type."""
        if self._canvas and self.data is not self._canvas.array:
            self.data = self._canvas.array

    def _note_painted(self, event: Event) -> None:
        if self._canvas:
            for index, *_ in event.value:
                self._painted += regions_at(self._annotation.image, index)
            self._end_stroke()

    def _end_stroke(self) -> None:
        if self._canvas and not self._open_edits:
            painted = self._painted
            self._painted = []
            self._canvas.end_stroke(painted)

    def _adopt_data(self, _event: Event) -> None:
        """Take data that a script has set for a hand edit, unless it no longer fits the image."""
        data = self.data
        if self._canvas is None or data is self._canvas.array:
            return
        fits = isinstance(data, np.ndarray) and data.shape == self._annotation.image.shape
        if fits and data.min() >= 0:
            self._canvas.array = data
            self.collect_edits()
        else:
            self.detach()


def brush(
    layer: napari.layers.Labels, coord: Sequence[float], axes: Sequence[int]
) -> tuple[Index, Mask]:
    """Return the box around a round dab on two axes, as a slice for every axis, and its pixels."""
    shape = layer.data.shape
    centre = np.rint(coord).astype(int)
    scale = np.abs(layer.scale)
    radius = (layer.brush_size // 2 + 0.5) * scale[list(axes)].min()
    index = []
    for axis, size in enumerate(shape):
        reach = int(radius / scale[axis]) if axis in axes else 0
        start = min(max(centre[axis] - reach, 0), size)
        index.append(slice(start, max(min(centre[axis] + reach + 1, size), start)))
    grids = np.ogrid[tuple(index)]
    squared_distance = sum(((grids[axis] - centre[axis]) * scale[axis]) ** 2 for axis in axes)
    under_brush = np.broadcast_to(squared_distance < radius**2, np.broadcast(*grids).shape)
    return tuple(index), under_brush
