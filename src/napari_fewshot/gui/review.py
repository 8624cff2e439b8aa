"""The dock widget for going through the results: review the worst, correct, accept."""

from typing import Any

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QSizePolicy, QSlider, QVBoxLayout, QWidget

from napari_fewshot.annotation.review import is_open
from napari_fewshot.gui.docks import SEGMENT, open_dock
from napari_fewshot.gui.loop import Loop
from napari_fewshot.gui.parts import (
    JobStatus,
    button,
    column,
    folded,
    plain_text,
    row,
    scrolling,
    was_undocked,
)
from napari_fewshot.gui.reviewing.click_tool import ClickTool
from napari_fewshot.gui.reviewing.measuring import MeasurePanel
from napari_fewshot.gui.reviewing.table import ReviewTable
from napari_fewshot.gui.reviewing.uncertainty import UncertaintyBox


class ReviewWidget(QWidget):
    """It shows the loop of the widget "Segment from examples", and opens that one if need be."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.panel: ReviewPanel | None = None
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        QVBoxLayout(self)
        self.attach(open_dock(napari_viewer, SEGMENT).loop)

    def attach(self, loop: Loop) -> None:
        if self.panel is None or self.panel.loop.jobs.is_abandoned:
            if self.panel:
                self.panel.release()
                self.panel.deleteLater()
            self.panel = ReviewPanel(self._viewer, loop)
            self.layout().addWidget(self.panel)

    def changeEvent(self, event: QEvent) -> None:  # noqa: N802
        if was_undocked(self, event) and self.panel:
            self.panel.release()
        super().changeEvent(event)


class ReviewPanel(QWidget):
    def __init__(self, viewer: Any, loop: Loop) -> None:
        super().__init__()
        self._viewer, self.loop = viewer, loop
        self.summary, self.table = plain_text(), ReviewTable(loop)
        self.accept_button = button(
            "", "Keep this plane as it is, learn from it, and go on.", self._accept_or_reopen
        )
        self.next_button = button(
            "Next (N)", "The next most doubtful. Shift+N goes back.", lambda: loop.step(1)
        )
        self.advise_button = button(
            "Advise", "Estimate the quality, and star what to label first.", loop.advise
        )
        self.click_tool, self.uncertainty = ClickTool(viewer, loop), UncertaintyBox(loop.workspace)
        self.live = QCheckBox("Live")
        self.live.setToolTip("With the probe: learn again after each stroke.")
        self.threshold = QSlider(Qt.Orientation.Horizontal)
        self.threshold.setToolTip(
            "Left marks more, right marks less. Accepted planes and your edits stay."
        )
        self.threshold.setRange(1, 19)
        self.threshold.setPageStep(1)
        self.threshold.setTracking(False)
        self._threshold_text = QLabel()
        self.measures, self.status = MeasurePanel(loop), JobStatus(loop.jobs, with_cancel=True)
        self._lay_out()

        self._keys = {"A": loop.accept, "N": lambda: loop.step(1), "Shift-N": lambda: loop.step(-1)}
        for key, action in self._keys.items():
            viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        self.live.toggled.connect(self._set_live)
        self.threshold.valueChanged.connect(self._set_threshold)
        for signal in (self.table.refreshed, loop.workspace.moved, loop.fitted):
            signal.connect(self._update)
        self._update()

    def release(self) -> None:
        """Give back the keys and the mouse."""
        for box in (self.click_tool, self.uncertainty, self.live):
            box.setChecked(False)
        for key in self._keys:
            self._viewer.bind_key(key, None, overwrite=True)

    def _lay_out(self) -> None:
        content = column(
            self.summary, self.table, row(self.accept_button, self.next_button, self.advise_button)
        )
        content.layout().setStretch(1, 1)
        tools = row(self.click_tool, self.uncertainty, self.live)
        for part in (
            tools,
            row(self._threshold_text, self.threshold),
            folded("Classes and measurements", self.measures),
        ):
            content.layout().addWidget(part)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(scrolling(content), 1)
        layout.addWidget(self.status)

    def _update(self) -> None:
        loop, places = self.loop, self.table.places
        place = loop.workspace.place
        self.accept_button.setText("Reopen" if place and place.record.accepted_at else "Accept (A)")
        self.accept_button.setEnabled(place is not None)
        self.live.setEnabled(loop.is_quick)
        self.threshold.setValue(round(loop.threshold * 20))
        self._threshold_text.setText(f"Threshold {loop.threshold:.2f}")
        finished = sum(not is_open(each) for each in places if each.plane < len(each.sheet))
        summary = (
            f"{finished} of {len(places)} finished."
            if places
            else "Press Run or Advise, or open a project."
        )
        if (expected := loop.expectation) and expected.iou is not None:
            summary += f" Expected IoU, from {expected.references} references: {expected.iou:.0%}."
        elif expected:
            summary += " Two references would tell the quality."
        self.summary.setText(summary)

    def _accept_or_reopen(self) -> None:
        if (place := self.loop.workspace.place) and place.record.accepted_at:
            self.loop.reopen()
        else:
            self.loop.accept()
        self._update()

    def _set_live(self, is_live: bool) -> None:
        self.loop.is_live = is_live

    def _set_threshold(self, twentieths: int) -> None:
        if twentieths != round(self.loop.threshold * 20):
            self.loop.set_threshold(twentieths / 20)
            self._update()
