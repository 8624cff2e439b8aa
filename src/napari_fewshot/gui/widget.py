"""The dock widget."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_fewshot.errors import FewshotError
from napari_fewshot.gui.layers import labels_layers
from napari_fewshot.gui.reference_rows import ReferenceRows
from napari_fewshot.gui.run import Run
from napari_fewshot.gui.segmenter_bar import SegmenterBar
from napari_fewshot.gui.settings_form import SettingsForm
from napari_fewshot.gui.target_list import TargetList
from napari_fewshot.gui.training_plot import TrainingPlot
from napari_fewshot.methods import DEFAULT_METHOD, METHODS
from napari_fewshot.progress import Progress
from napari_fewshot.segmenter import Segmenter, fit, load
from napari_fewshot.settings import Settings


class FewshotWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._run: Run | None = None
        self._is_loading = False

        self.references = ReferenceRows(napari_viewer)
        self.targets = TargetList(napari_viewer)
        self.method_box = QComboBox()
        self.method_box.setToolTip("How to learn from the references.")
        for name, method in METHODS.items():
            self.method_box.addItem(method.title, name)
        self.method_box.setCurrentIndex(self.method_box.findData(DEFAULT_METHOD))
        self.forms = {name: SettingsForm(method.settings) for name, method in METHODS.items()}
        self.show_points = QCheckBox("Show matched points")
        self.show_points.setToolTip("Add a points layer: white for the matches, red for those that prompt SAM.")
        self.segmenter_bar = SegmenterBar()
        self.plot = TrainingPlot()
        self.run_button = QPushButton("Run")
        self.run_button.setToolTip("Learn from the references, and segment the ticked images.")
        self.cancel_button = QPushButton("Cancel")
        self.cancel_button.setToolTip("Stop, and keep the planes that are finished.")
        self.progress_bar = QProgressBar()
        self.hint, self.status, self.device = _text(), _text(), _text()
        self.device.setText("Device: chosen at the first run")
        self._lay_out()

        self.references.changed.connect(self._update)
        self.targets.changed.connect(self._update)
        self.method_box.currentIndexChanged.connect(self._update)
        self.segmenter_bar.reuse.toggled.connect(self._update)
        self.segmenter_bar.load_requested.connect(self._load)
        self.segmenter_bar.said.connect(self.status.setText)
        self.run_button.clicked.connect(self._segment)
        self.cancel_button.clicked.connect(self._cancel)
        events = napari_viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed):
            emitter.connect(self._on_layers_changed)
        self._on_layers_changed()

    @property
    def is_running(self) -> bool:
        return self._run is not None

    @property
    def segmenter(self) -> Segmenter | None:
        """The last one that was learned or loaded. A run that fails leaves it as it was."""
        return self.segmenter_bar.segmenter

    def changeEvent(self, event: QEvent) -> None:  # noqa: N802
        # Closing the dock calls no close(); it only takes this widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None and self._run:
            self._run.abandon()
        super().changeEvent(event)

    def _lay_out(self) -> None:
        self.settings_box = QCollapsible("Settings")
        self.settings_box.layout().setContentsMargins(0, 0, 0, 0)
        self.settings_box.setDuration(0)
        for part in (self.show_points, *(form.container.native for form in self.forms.values())):
            self.settings_box.addWidget(part)
        choices = QWidget()
        column = QVBoxLayout(choices)
        column.setContentsMargins(0, 0, 0, 0)
        steps = {"1. Learn from": self.references, "2. Segment": self.targets, "3. Method": self.method_box}
        for heading, part in steps.items():
            column.addWidget(QLabel(f"<b>{heading}</b>"))
            column.addWidget(part)
        column.addWidget(self.settings_box)
        column.addStretch()
        column.addWidget(self.segmenter_bar)
        # Run stays in reach on a small screen, however far the settings unfold.
        scrolling = QScrollArea()
        scrolling.setWidget(choices)
        scrolling.setWidgetResizable(True)
        scrolling.setFrameShape(QFrame.Shape.NoFrame)
        scrolling.setMinimumWidth(290)

        buttons = QHBoxLayout()
        buttons.addWidget(self.run_button, 2)
        buttons.addWidget(self.cancel_button, 1)
        layout = QVBoxLayout(self)
        layout.addWidget(scrolling, 1)
        layout.addWidget(self.hint)
        layout.addLayout(buttons)
        for part in (self.plot, self.progress_bar, self.status, self.device):
            layout.addWidget(part)

    def _on_layers_changed(self, _event: Any = None) -> None:
        for layer in labels_layers(self._viewer):
            layer.events.paint.connect(self._on_painted)
            layer.events.set_data.connect(self._on_labels_redrawn)
        if self._run:
            self._run.drop_unwanted_targets()
        self.references.refresh()
        self._update()

    def _on_painted(self, event: Any) -> None:
        self.references.note_painted(event.source)

    def _on_labels_redrawn(self, _event: Any = None) -> None:
        if not self._run and not self.run_button.isEnabled():
            self.references.refresh()
            self._update()

    def _update(self) -> None:
        reuses, method = self.segmenter_bar.reuse.isChecked(), self.method_box.currentData()
        self.targets.refresh([image for image, _ in self._pairs()])
        for name, form in self.forms.items():
            form.container.native.setVisible(name == method)
            form.container.enabled = not reuses
        self.show_points.setVisible(METHODS[method].has_points)
        self.references.setEnabled(not reuses)
        self.method_box.setEnabled(not reuses)
        self.segmenter_bar.load_button.setEnabled(not self._run)
        missing = None if self._run else self._what_is_missing()
        self.hint.setText(missing or "")
        self.hint.setVisible(bool(missing))
        self.run_button.setEnabled(not self._run and not missing)
        self.cancel_button.setEnabled(self.is_running)
        self.progress_bar.setVisible(self.is_running)

    def _pairs(self) -> list[tuple[Any, Any]]:
        return [] if self.segmenter_bar.reuse.isChecked() else self.references.pairs

    def _what_is_missing(self) -> str | None:
        missing = self.references.what_is_missing() if self._pairs() else None
        return missing or (None if self.targets.chosen else "Open or tick an image to segment.")

    def _segment(self) -> None:
        method, kept = self.method_box.currentData(), self.segmenter
        self._is_loading = False
        if kept is not None and not self._pairs():
            self._start(lambda _: kept, [], self.targets.chosen)
        else:
            self._start(partial(fit, method=method, **self.forms[method].options), self._pairs(), self.targets.chosen)

    def _load(self, path: Path) -> None:
        options = self.forms[self.method_box.currentData()].options
        machine = {name: value for name, value in options.items() if name in Settings.LOCATIONS}
        self._is_loading = True
        self._start(lambda _: load(path, **machine), [], [])

    def _start(self, make_segmenter: Callable[[Any], Segmenter], pairs: list[Any], images: list[Any]) -> None:
        try:
            self._run = Run(self._viewer, pairs, images, make_segmenter, with_points=self.show_points.isChecked())
        except FewshotError as error:
            self.status.setText(str(error))
            return
        job = self._run.job
        job.progressed.connect(self._on_progress)
        job.fitted.connect(self._on_fitted)
        job.ended.connect(self._on_ended)
        self.plot.stop_button.clicked.connect(job.finish_early)
        self.destroyed.connect(self._run.abandon)
        self.plot.reset()
        self._on_progress(Progress("Starting"))
        self._update()
        job.start()

    def _cancel(self) -> None:
        if self._run:
            self._run.job.cancel()
            self.status.setText("Cancelling\N{HORIZONTAL ELLIPSIS}")

    def _on_progress(self, progress: Progress) -> None:
        self.progress_bar.setRange(0, progress.total)
        self.progress_bar.setValue(progress.done)
        count = f": {progress.done} of {progress.total}" if progress.total else "\N{HORIZONTAL ELLIPSIS}"
        self.status.setText(progress.task + count)
        if progress.figures:
            self.plot.add(progress)

    def _on_fitted(self, segmenter: Segmenter) -> None:
        self.plot.finish()
        self.segmenter_bar.hold(segmenter, was_loaded=self._is_loading)
        self.device.setText(f"Device: {segmenter.device}, preset {segmenter.settings['preset']}")

    def _on_ended(self, message: str) -> None:
        if self._run:
            self.destroyed.disconnect(self._run.abandon)
        self._run = None
        self.plot.finish()
        self.status.setText(message)
        self._update()


def _text() -> QLabel:
    """Layer names and errors go here, so it must not read them as HTML."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label
