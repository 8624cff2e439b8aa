"""Add or remove a whole object with a click or a box."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import QRect
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QCheckBox, QRubberBand

from napari_fewshot.core.arrays import Array, Mask
from napari_fewshot.core.progress import Progress
from napari_fewshot.core.region import Region
from napari_fewshot.gui.jobs import QtJobs
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.session.clicks import encode, outline, surroundings
from napari_fewshot.session.jobs import Job

_MIN_BOX_SIDE = 6  # In screen pixels; less is a shaky click.
_RIGHT_BUTTON = 2


class ClickTool(QCheckBox):
    """The check box that turns clicks on the canvas into objects.

    It has a queue of its own, so that a click does not wait for a long run.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Click objects")
        self.setToolTip(
            "Click an object, or drag a box around it, to add it with SAM. Hold Shift to remove it."
        )
        self._workspace = workspace
        self._session = workspace.session
        self.jobs = QtJobs()
        self._layer: Labels | None = None
        self._prepared: Region | None = None
        self._clicked: Region | None = None
        self.toggled.connect(self._on_toggled)
        workspace.moved.connect(self._follow_view)
        self.jobs.progressed.connect(self._on_progress)
        self.jobs.said.connect(workspace.jobs.said)
        self.destroyed.connect(self.jobs.abandon)

    def point_at(self, plane: Region, corners: Array, label: int) -> None:
        """Paint the object at one (row, column), or in the box between two. Label 0 removes it."""
        annotation = self._session.annotation_of(plane)
        if annotation is None:
            return
        region = self._clicked = surroundings(annotation, plane, corners)
        find = partial(outline, region, corners, self._session.machine, is_removal=label == 0)
        self.jobs.queue.add(lambda: Job(lambda: [find()], partial(self._paint, region, label)))

    def _paint(self, region: Region, label: int, mask: Mask) -> None:
        if annotation := self._session.annotation_of(region):
            annotation.paint(region, mask, label)
            annotation.end_stroke()

    def _on_toggled(self, is_on: bool) -> None:
        if is_on:
            self._workspace.show_labels_in_view()
        self._follow_view()

    def _follow_view(self) -> None:
        view = self._workspace.view if self.isChecked() else None
        layer = view.labels if view else None
        if layer is not self._layer:
            self._release_mouse()
            self._layer = layer
            if layer is not None:
                self._take_mouse(layer)
        if view is None:
            return
        unit = view.region
        clicked = self._clicked
        if clicked and clicked.plane == unit.plane and clicked.box.intersection(unit.box):
            return  # The next click is likely near the last, and should not have to wait.
        centre = np.array(unit.box, float).reshape(2, 2).mean(axis=0, keepdims=True)
        region = surroundings(view.annotation, unit.plane, centre)
        if region != self._prepared:
            self._prepared = region
            self.jobs.queue.add(self._prepare)

    def _take_mouse(self, layer: Labels) -> None:
        layer.mode = "pan_zoom"
        layer.mouse_pan = False
        layer.mouse_drag_callbacks.append(self._on_drag)
        layer.events.mode.connect(self._end)
        self._workspace.viewer.dims.events.ndisplay.connect(self._end)
        self._workspace.viewer.layers.selection.active = layer

    def _release_mouse(self) -> None:
        if self._layer is not None:
            self._layer.mouse_drag_callbacks.remove(self._on_drag)
            self._layer.events.mode.disconnect(self._end)
            self._workspace.viewer.dims.events.ndisplay.disconnect(self._end)
            self._layer.mouse_pan = self._layer.mode == "pan_zoom"

    def _prepare(self) -> Job[object]:
        region = self._prepared
        machine = self._session.machine
        return Job(lambda: [region and encode(region, machine)], ending="Ready for clicks.")

    def _end(self, _event: Event) -> None:
        """End this tool, as the user has picked another of napari's, or wants to turn a 3D view."""
        self.setChecked(False)

    def _on_drag(self, layer: Labels, event: Event) -> Iterator[None]:
        view = self._workspace.view
        if view is None or self._workspace.viewer.dims.ndisplay == 3:
            return
        plane = view.region.plane
        is_removal = "Shift" in event.modifiers or event.button == _RIGHT_BUTTON
        start = event.position
        start_on_canvas = np.array(event.pos)
        start_on_screen = QCursor.pos()
        band = QRubberBand(QRubberBand.Shape.Rectangle)
        yield
        while event.type == "mouse_move":
            band.setGeometry(QRect(start_on_screen, QCursor.pos()).normalized())
            band.show()
            yield
        band.hide()
        is_box = np.abs(np.array(event.pos) - start_on_canvas).min() >= _MIN_BOX_SIDE
        positions = [start, event.position] if is_box else [start]
        in_data = np.array([layer.world_to_data(position) for position in positions])
        corners = in_data[:, list(plane.image.plane_axes)]
        reaches_in = corners.max(axis=0) > -0.5
        starts_in = corners.min(axis=0) < np.array(plane.shape) - 0.5
        if reaches_in.all() and starts_in.all():
            self.point_at(plane, corners, 0 if is_removal else layer.selected_label)

    def _on_progress(self, progress: Progress) -> None:
        if not self._session.jobs.is_busy:
            self._workspace.jobs.progressed.emit(progress)
