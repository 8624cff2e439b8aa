"""A labels layer that shows a sheet: napari's tools paint on it, and its undo knows strokes from predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import napari.layers
import numpy as np

from napari_fewshot.annotation.sheet import Sheet


class Labels(napari.layers.Labels):
    """napari takes a layer's type from its class's name, to save and to duplicate it."""

    def __init__(self, sheet: Sheet, **properties: Any) -> None:
        self._sheet = sheet
        self._open_edits = 0
        self._painted_planes: set[int] = set()
        super().__init__(sheet.open_canvas(), **properties)
        self.events.paint.connect(self._note_painted)
        self.events.data.connect(self._adopt_data)

    def show_sheet(self, sheet: Sheet) -> None:
        self._sheet, self._painted_planes = sheet, set()
        self.data = sheet.open_canvas()
        self.features: Any = {}

    def undo(self) -> None:
        if self._sheet.canvas is None:
            super().undo()
        else:
            self._sheet.undo()

    def redo(self) -> None:
        if self._sheet.canvas is None:
            super().redo()
        else:
            self._sheet.redo()

    def paint(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        with self._editing():
            super().paint(coord, new_label, refresh)
            self._note_brush(np.rint(coord).astype(int), new_label)

    def fill(self, *args: Any, **options: Any) -> None:
        with self._editing():
            super().fill(*args, **options)

    def paint_polygon(self, *args: Any, **options: Any) -> None:
        with self._editing():
            super().paint_polygon(*args, **options)

    def data_setitem(self, *args: Any, **options: Any) -> None:
        with self._editing():
            super().data_setitem(*args, **options)

    @contextmanager
    def block_history(self) -> Iterator[None]:
        with self._editing(is_whole_stroke=True), super().block_history():
            yield

    @contextmanager
    def _editing(self, *, is_whole_stroke: bool = False) -> Iterator[None]:
        """napari announces an edit before it reaches the data, so the sheet must wait for the call to return."""
        self._open_edits += 1
        try:
            yield
        finally:
            self._open_edits -= 1
            if is_whole_stroke or self._painted_planes:
                self._end_stroke()

    def _note_painted(self, event: Any) -> None:
        if self._sheet.canvas is not None:
            self._painted_planes.update(
                plane for edit in event.value for plane in self._sheet.planes_in(edit[0])
            )
            self._end_stroke()

    def _end_stroke(self) -> None:
        if not self._open_edits:
            planes, self._painted_planes = self._painted_planes, set()
            self._sheet.end_stroke(planes)

    def _note_brush(self, centre: Any, label: int) -> None:
        """napari reports only the pixels that changed."""
        from skimage.draw import ellipse

        sheet, axes = self._sheet, list(self._sheet.plane_axes)
        is_inside = all(0 <= at < size for at, size in zip(centre, sheet.shape, strict=False))
        if sheet.canvas is not None and is_inside and not self.preserve_labels:
            (plane,), scale = sheet.planes_in(centre), np.abs(self.scale)[axes]
            radii = (self.brush_size // 2 + 0.5) * scale.min() / scale
            rows, columns = ellipse(*centre[axes], *radii, shape=sheet.plane_shape)
            has_label = sheet.canvas[sheet.index(plane)][rows, columns] == label
            sheet.touch(plane, (rows[has_label], columns[has_label]))

    def _adopt_data(self, _event: Any = None) -> None:
        """A script may replace the data. That is a hand edit too, unless it no longer fits the image."""
        sheet = self._sheet
        if sheet.canvas is not None and self.data is not sheet.canvas:
            if (
                isinstance(self.data, np.ndarray)
                and self.data.shape == sheet.shape
                and self.data.min() >= 0
            ):
                sheet.canvas = self.data
                sheet.end_stroke(range(len(sheet)))
            else:
                sheet.close_canvas()
