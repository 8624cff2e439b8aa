"""A click or a box adds or removes a whole object."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QRect
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QCheckBox, QRubberBand

from napari_fewshot.annotation.outlining import outline, prepare
from napari_fewshot.annotation.sheet import Place
from napari_fewshot.gui.job_queue import JobQueue, Task
from napari_fewshot.gui.loop import Loop

_SMALLEST_BOX = 6  # Screen pixels; less is a shaky click.


class ClickTool(QCheckBox):
    """It has a queue of its own, so that a click does not wait for a long run."""

    def __init__(self, viewer: Any, loop: Loop) -> None:
        super().__init__("Click objects")
        self.setToolTip(
            "Click an object, or drag a box around it, to add it with SAM. Hold Shift to remove it."
        )
        self._viewer, self._loop, self.jobs = viewer, loop, JobQueue()
        self._layer: Any = None
        self._prepared: Place | None = None
        self.toggled.connect(self._follow_view)
        loop.workspace.moved.connect(self._follow_view)
        self.jobs.progressed.connect(self._on_progress)
        self.jobs.said.connect(self._on_said)
        self.destroyed.connect(self.jobs.abandon)

    def point_at(self, place: Place, corners: NDArray[np.float64], value: int) -> None:
        """One (row, column) is a click, and two are a box. A value of 0 removes."""
        work = partial(outline, place, corners, self._loop.machine(), is_removal=value == 0)
        self.jobs.add(lambda: Task(lambda: [work()], partial(self._paint, place, value)))

    def _paint(self, place: Place, value: int, mask: NDArray[np.bool_]) -> None:
        if place.sheet in self._loop.workspace.sheets and mask.shape == place.sheet.plane_shape:
            place.sheet.paint(place.plane, mask, value)

    def _follow_view(self) -> None:
        view = self._loop.workspace.view if self.isChecked() else None
        if (layer := view.labels if view else None) is not self._layer:
            if self._layer is not None:
                self._layer.mouse_drag_callbacks.remove(self._on_drag)
                self._layer.events.mode.disconnect(self._on_mode_changed)
                self._layer.mouse_pan = self._layer.mode == "pan_zoom"
            self._layer = layer
            if layer is not None:
                layer.mode, layer.mouse_pan = "pan_zoom", False
                layer.mouse_drag_callbacks.append(self._on_drag)
                layer.events.mode.connect(self._on_mode_changed)
                self._viewer.layers.selection.active = layer
        if view and view.place != self._prepared:
            self._prepared = view.place
            self.jobs.add(self._prepare)

    def _prepare(self) -> Task:
        place, machine = self._prepared, self._loop.machine()
        return Task(
            lambda: [place and prepare(place, machine)], lambda _: None, "Ready for clicks."
        )

    def _on_mode_changed(self, _event: Any) -> None:
        """Picking another of napari's tools ends this one."""
        self.setChecked(False)

    def _on_drag(self, layer: Any, event: Any) -> Iterator[None]:
        place = self._loop.workspace.place
        if place is None or self._viewer.dims.ndisplay == 3:
            return
        value = 0 if "Shift" in event.modifiers or event.button == 2 else layer.selected_label
        start, screen_start, cursor_start = event.position, np.array(event.pos), QCursor.pos()
        band = QRubberBand(QRubberBand.Shape.Rectangle)
        yield
        while event.type == "mouse_move":
            band.setGeometry(QRect(cursor_start, QCursor.pos()).normalized())
            band.show()
            yield
        band.hide()
        is_box = np.abs(np.array(event.pos) - screen_start).min() >= _SMALLEST_BOX
        positions = [start, event.position] if is_box else [start]
        corners = np.array([layer.world_to_data(each) for each in positions])[
            :, list(place.sheet.plane_axes)
        ]
        if (corners.max(0) > -0.5).all() and (
            corners.min(0) < np.array(place.sheet.plane_shape) - 0.5
        ).all():
            self.point_at(place, corners, value)

    def _on_progress(self, progress: Any) -> None:
        if not self._loop.jobs.is_busy:
            self._loop.jobs.progressed.emit(progress)

    def _on_said(self, message: str) -> None:
        self._loop.jobs.said.emit(message)
