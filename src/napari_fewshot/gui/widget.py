"""The dock widget."""

from functools import partial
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
from napari_fewshot.gui.settings_form import SettingsForm
from napari_fewshot.gui.target_list import TargetList
from napari_fewshot.methods import DEFAULT_METHOD, METHODS
from napari_fewshot.progress import Progress
from napari_fewshot.segmenter import Segmenter, fit


class FewshotWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._run: Run | None = None
        self.segmenter: Segmenter | None = None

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
        self.run_button = QPushButton("Run")
        self.cancel_button = QPushButton("Cancel")
        self.cancel_button.setToolTip("Stop, and keep the planes that are finished.")
        self.progress_bar = QProgressBar()
        self.hint, self.status, self.device = _text(), _text(), _text()
        self.device.setText("Device: chosen at the first run")
        self._lay_out()

        self.references.changed.connect(self._update)
        self.targets.changed.connect(self._update)
        self.method_box.currentIndexChanged.connect(self._update)
        self.run_button.clicked.connect(self._start)
        self.cancel_button.clicked.connect(self._cancel)
        events = napari_viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed):
            emitter.connect(self._on_layers_changed)
        self._on_layers_changed()

    @property
    def is_running(self) -> bool:
        return self._run is not None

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
        for part in (self.progress_bar, self.status, self.device):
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
        self._on_labels_redrawn()

    def _on_labels_redrawn(self, _event: Any = None) -> None:
        if not self._run and not self.run_button.isEnabled():
            self.references.refresh()
            self._update()

    def _update(self) -> None:
        self.targets.refresh([image for image, _ in self.references.pairs])
        for name, form in self.forms.items():
            form.container.native.setVisible(name == self.method_box.currentData())
        missing = None if self._run else self._what_is_missing()
        self.hint.setText(missing or "")
        self.hint.setVisible(bool(missing))
        self.run_button.setEnabled(not self._run and not missing)
        self.run_button.setToolTip("Learn from the references, and segment the ticked images.")
        self.cancel_button.setEnabled(self.is_running)
        self.progress_bar.setVisible(self.is_running)

    def _what_is_missing(self) -> str | None:
        missing = self.references.what_is_missing()
        return missing or (None if self.targets.chosen else "Open or tick an image to segment.")

    def _start(self) -> None:
        method = self.method_box.currentData()
        make_segmenter = partial(fit, method=method, **self.forms[method].options)
        pairs, images = self.references.pairs, self.targets.chosen
        try:
            self._run = Run(self._viewer, pairs, images, make_segmenter, with_points=self.show_points.isChecked())
        except FewshotError as error:
            self.status.setText(str(error))
            return
        job = self._run.job
        job.progressed.connect(self._on_progress)
        job.fitted.connect(self._on_fitted)
        job.ended.connect(self._on_ended)
        self.destroyed.connect(self._run.abandon)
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

    def _on_fitted(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self.device.setText(f"Device: {segmenter.device}, preset {segmenter.settings['preset']}")

    def _on_ended(self, message: str) -> None:
        if self._run:
            self.destroyed.disconnect(self._run.abandon)
        self._run = None
        self.status.setText(message)
        self._update()


def _text() -> QLabel:
    """Layer names and errors go here, so it must not read them as HTML."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label
