"""The dock for going through the results: review the worst, correct, accept."""

from collections.abc import Callable

from napari import Viewer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QSizePolicy, QSlider, QVBoxLayout, QWidget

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
from napari_fewshot.gui.widget import FewshotWidget
from napari_fewshot.gui.workspace import Workspace

_THRESHOLD_STEPS = 20


class ReviewWidget(QWidget):
    """Review and correct. It shows the viewer's session."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        FewshotWidget.open(napari_viewer)  # It says what to learn from, and what to segment.
        self.workspace = workspace = Workspace.of(napari_viewer)
        self.session = session = workspace.session

        self.summary = plain_text()
        self.table = ReviewTable(workspace)
        self.accept_button = button(
            "", "Keep this as it is, learn from it, and go on.", self._accept_or_reopen
        )
        self.next_button = button(
            "Next (N)", "The next most doubtful. Shift+N goes back.", lambda: session.step(1)
        )
        self.advise_button = button(
            "Advise", "Estimate the quality, and star what to label first.", session.advise
        )
        self.click_tool = ClickTool(workspace)
        self.uncertainty = UncertaintyBox(workspace)
        self.live = QCheckBox("Live")
        self.live.setToolTip("With the probe: learn again after each stroke.")
        self.threshold = QSlider(Qt.Orientation.Horizontal)
        self.threshold.setToolTip("Left marks more, right marks less. Your corrections stay.")
        self.threshold.setRange(1, _THRESHOLD_STEPS - 1)
        self.threshold.setPageStep(1)
        self.threshold.setTracking(False)
        self._threshold_text = QLabel()
        self.measures = MeasurePanel(workspace)
        self.status = JobStatus(workspace.jobs, with_cancel=True)
        self._lay_out()

        self._keys: dict[str, Callable[[], None]] = {
            "A": workspace.accept,
            "N": lambda: session.step(1),
            "Shift-N": lambda: session.step(-1),
        }
        for key, action in self._keys.items():
            napari_viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        self.live.toggled.connect(self._set_live)
        self.threshold.valueChanged.connect(self._set_threshold)
        for signal in (self.table.refreshed, workspace.moved, workspace.state_changed):
            signal.connect(self._update)
        self._update()
        self.select_result()

    def select_result(self) -> None:
        """Select the result in view, or the first correction would go into a reference's layer."""
        view = self.workspace.view
        self.workspace.go_to(view.region if view else None)

    def changeEvent(self, event: QEvent) -> None:
        """Give back the keys and the mouse when this dock is closed."""
        if was_undocked(self, event):
            for box in (self.click_tool, self.uncertainty, self.live):
                box.setChecked(False)
            for key in self._keys:
                self._viewer.bind_key(key, None, overwrite=True)
        super().changeEvent(event)

    def _lay_out(self) -> None:
        content = column(
            self.summary,
            self.table,
            row(self.accept_button, self.next_button, self.advise_button),
            row(self.click_tool, self.uncertainty, self.live),
            row(self._threshold_text, self.threshold),
            folded("Classes and measurements", self.measures),
        )
        content.layout().setStretchFactor(self.table, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        layout = QVBoxLayout(self)
        layout.addWidget(scrolling(content), 1)
        layout.addWidget(self.status)

    def _is_accepted(self) -> bool:
        region = self.session.in_view
        annotation = self.session.annotation_of(region)
        return bool(region and annotation and annotation.state(region) == "accepted")

    def _update(self) -> None:
        session = self.session
        self.accept_button.setText("Reopen" if self._is_accepted() else "Accept (A)")
        self.accept_button.setEnabled(session.in_view is not None)
        self.live.setEnabled(session.learns_quickly)
        self.threshold.setValue(round(session.threshold * _THRESHOLD_STEPS))
        self._threshold_text.setText(f"Threshold {session.threshold:.2f}")
        self.summary.setText(self._summarise())

    def _summarise(self) -> str:
        items = self.table.items
        finished = [item for item in items if not item.is_open]
        text = f"{len(finished)} of {len(items)} finished."
        if not items:
            text = "Nothing to review yet. Press Run, or tick Click objects to make a first label."
        estimate = self.session.estimate
        if estimate is None:
            return text
        if estimate.iou is None:
            return f"{text} Two references would tell the quality."
        return f"{text} Expected IoU, from {estimate.references} references: {estimate.iou:.0%}."

    def _accept_or_reopen(self) -> None:
        if self._is_accepted():
            self.session.reopen()
        else:
            self.workspace.accept()
        self._update()

    def _set_live(self, is_live: bool) -> None:
        self.session.is_live = is_live

    def _set_threshold(self, step: int) -> None:
        # A loaded threshold may lie between two steps, and must not be rounded unasked.
        if step != round(self.session.threshold * _THRESHOLD_STEPS):
            self.session.set_threshold(step / _THRESHOLD_STEPS)
