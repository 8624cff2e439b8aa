"""The dock widget in which the user chooses what to learn from, what to segment, and how."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QFileDialog, QLabel, QVBoxLayout, QWidget

from napari_fewshot.annotation.lessons import Given
from napari_fewshot.annotation.plan import Plan, learns_quickly
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import Progress
from napari_fewshot.gui.choices.label_sources import label_sources, snapshot
from napari_fewshot.gui.choices.method import MethodChoice
from napari_fewshot.gui.choices.reference_rows import ReferenceRows
from napari_fewshot.gui.choices.segmenter_bar import SegmenterBar
from napari_fewshot.gui.choices.target_list import TargetList
from napari_fewshot.gui.docks import REVIEW, open_dock
from napari_fewshot.gui.files import add_file
from napari_fewshot.gui.job_queue import Task
from napari_fewshot.gui.layers import RESULT_MARK, channels_of, is_painted_on, planes_of
from napari_fewshot.gui.loop import Loop
from napari_fewshot.gui.parts import (
    JobStatus,
    button,
    column,
    plain_text,
    row,
    scrolling,
    was_undocked,
)
from napari_fewshot.gui.training_plot import TrainingPlot
from napari_fewshot.images.examples import PARTIAL_KINDS
from napari_fewshot.segmenter import Segmenter, load


class FewshotWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.loop = Loop(napari_viewer, self._plan, lambda: self.method.machine)

        self.references = ReferenceRows(napari_viewer)
        self.targets = TargetList(napari_viewer)
        self.method = MethodChoice()
        self.segmenter_bar = SegmenterBar(self.loop)
        self.plot = TrainingPlot()
        self.run_button = button(
            "Run", "Learn from the references, and segment all that is not accepted.", self.loop.run
        )
        self.cancel_button = button(
            "Cancel", "Stop, and keep the planes that are finished.", self._cancel
        )
        self.review_button = button(
            "Review", "Correct, accept and measure the results.", self.open_review
        )
        self.open_button = button(
            "Open images\N{HORIZONTAL ELLIPSIS}",
            "With their channels and pixel sizes.",
            self._open_images,
        )
        self.project_button = button(
            "", "A project saves your masks and edits as you go.", self._toggle_project
        )
        self._job_status = JobStatus(self.loop.jobs)
        self.hint, self.status, self.device = plain_text(), self._job_status.text, plain_text()
        self.device.setText("Device: chosen at the first run")
        self._lay_out()

        self.references.changed.connect(self._update)
        self.targets.changed.connect(self._update)
        self.method.changed.connect(self._update)
        self.segmenter_bar.reuse.toggled.connect(self._update)
        self.segmenter_bar.load_requested.connect(self._load)
        self.segmenter_bar.said.connect(self.status.setText)
        self.plot.stop_button.clicked.connect(self.loop.jobs.finish_early)
        self.loop.jobs.progressed.connect(self._on_progress)
        self.loop.jobs.busy_changed.connect(self._on_busy_changed)
        self.loop.fitted.connect(self._on_fitted)
        self.loop.project_changed.connect(self._on_project_changed)
        self.destroyed.connect(self.loop.abandon)
        events = napari_viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed, events.reordered):
            emitter.connect(self._on_layers_changed)
        self._on_layers_changed()

    @property
    def is_running(self) -> bool:
        return self.loop.jobs.is_busy

    @property
    def segmenter(self) -> Segmenter | None:
        """The last one that was learned or loaded. A run that fails leaves it as it was."""
        return self.segmenter_bar.segmenter

    def open_review(self) -> Any:
        review = open_dock(self._viewer, REVIEW)
        dock = review.parent()
        review.attach(self.loop)
        dock.show()
        dock.raise_()
        # This selects the result, or the first correction would go into the reference's layer.
        self.loop.go_to(self.loop.workspace.place)
        return review

    def changeEvent(self, event: QEvent) -> None:  # noqa: N802
        if was_undocked(self, event):
            self.loop.close_project()
            self.loop.abandon()
        super().changeEvent(event)

    def _lay_out(self) -> None:
        self._layer_choices = column(
            self.open_button,
            QLabel("<b>Learn from</b>"),
            self.references,
            QLabel("<b>Segment</b>"),
            self.targets,
        )
        choices = column(
            self.project_button, self._layer_choices, QLabel("<b>Method</b>"), self.method
        )
        choices.layout().addStretch()
        choices.layout().addWidget(self.segmenter_bar)
        layout = QVBoxLayout(self)
        # Run stays in reach on a small screen, however far the settings unfold.
        layout.addWidget(scrolling(choices), 1)
        buttons = row(self.run_button, self.cancel_button, self.review_button)
        for part in (self.hint, buttons, self.plot, self._job_status, self.device):
            layout.addWidget(part)

    def _on_layers_changed(self, event: Any = None) -> None:
        if event is not None and event.type == "inserted" and RESULT_MARK in event.value.metadata:
            return  # A run may add hundreds, and none changes a choice.
        for layer in self._viewer.layers:
            layer.events.blending.connect(self._on_layers_changed)
        for layer in label_sources(self._viewer):
            layer.events.set_data.connect(self._on_labels_redrawn)
            if is_painted_on(layer):
                layer.events.paint.connect(self._on_painted)
        self.references.refresh()
        self._update()

    def _on_painted(self, event: Any) -> None:
        self.references.note_painted(event.source)
        is_reference = any(
            labels is not None and labels.unique_id == event.source.unique_id
            for _, labels in self._pairs()
        )
        if is_reference and not self._what_is_missing():
            self.loop.note_stroke()

    def _on_labels_redrawn(self, _event: Any = None) -> None:
        if not self.is_running and not self.run_button.isEnabled():
            self.references.refresh()
            self._update()

    def _update(self) -> None:
        reuses = self.segmenter_bar.reuse.isChecked()
        is_partial = self.references.kind_box.currentData() in PARTIAL_KINDS
        finished = [
            image
            for image, _ in self._pairs()
            if image is not None and image.ndim == 2 and not is_partial
        ]
        self.targets.refresh(
            finished + [labels for _, labels in self._pairs() if labels is not None]
        )
        self.loop.is_quick = learns_quickly(self.method.name, self._kept)
        self.references.setEnabled(not reuses)
        self.method.set_fixed(reuses)
        self.segmenter_bar.load_button.setEnabled(not self.is_running)
        has_project = self.loop.workspace.project is not None
        self._layer_choices.setVisible(not has_project)
        self.project_button.setText(
            "Close the project"
            if has_project
            else "Open a folder as a project\N{HORIZONTAL ELLIPSIS}"
        )
        missing = None if self.is_running else self._what_is_missing()
        self.hint.setText(missing or "")
        self.hint.setVisible(bool(missing))
        self.run_button.setEnabled(not self.is_running and not missing)
        self.cancel_button.setEnabled(self.is_running)

    @property
    def _kept(self) -> Segmenter | None:
        return self.segmenter if self.segmenter_bar.reuse.isChecked() else None

    def _pairs(self) -> list[tuple[Any, Any]]:
        needs_none = self.segmenter_bar.reuse.isChecked() or self.loop.workspace.project
        return [] if needs_none else self.references.pairs

    def _what_is_missing(self) -> str | None:
        if not self.segmenter_bar.reuse.isChecked() and not self.loop.has_accepted:
            if self.loop.workspace.project:
                return "Paint the object on one image, and accept it under Review."
            if missing := self.references.what_is_missing():
                return missing
        return (
            None
            if self.loop.workspace.project or self.targets.chosen
            else "Open or tick an image to segment."
        )

    def _plan(self) -> Plan:
        workspace, method = self.loop.workspace, self.method
        targets = workspace.sheets if workspace.project else workspace.take_up(self.targets.chosen)
        pairs = [pair for pair in self._pairs() if self.references.is_ready(*pair)]
        workspace.colours_from = [labels for _, labels in pairs if is_painted_on(labels)]
        references = []
        for image, labels in pairs:
            (sheet,) = workspace.take_up([image], if_known=True)
            planes = planes_of(channels_of(image, self._viewer), self._viewer)
            references.append(
                Given(
                    planes, snapshot(labels, image), self.references.kind_box.currentData(), sheet
                )
            )
        with_points = method.show_points.isChecked()
        return Plan(
            method.name,
            method.options,
            references,
            targets,
            self._kept,
            self.loop.threshold,
            with_points,
        )

    def _open_images(self) -> None:
        for name in QFileDialog.getOpenFileNames(self, "Open images")[0]:
            try:
                add_file(self._viewer, name)
            except FewshotError as error:
                self.status.setText(str(error))

    def _load(self, path: Path) -> None:
        machine = self.method.machine
        self.loop.jobs.add(
            lambda: Task(lambda: [load(path, **machine)], self._on_loaded, "Loaded.")
        )

    def _toggle_project(self) -> None:
        if self.loop.workspace.project:
            self.loop.close_project()
        elif name := QFileDialog.getExistingDirectory(self, "Open a folder of images"):
            self.loop.open_project(Path(name))

    def _on_project_changed(self) -> None:
        if project := self.loop.workspace.project:
            self.method.choose(project.manifest.method, project.manifest.options)
            self.segmenter_bar.reuse.setChecked(False)
            self.open_review()
        self._update()

    def _cancel(self) -> None:
        self.loop.jobs.cancel()
        self.loop.jobs.said.emit("Cancelling\N{HORIZONTAL ELLIPSIS}")

    def _on_progress(self, progress: Progress) -> None:
        if progress.figures:
            self.plot.add(progress)

    def _on_busy_changed(self) -> None:
        if self.is_running:
            self.plot.reset()
        else:
            self.plot.finish()
        self._update()

    def _on_loaded(self, segmenter: Segmenter) -> None:
        self.loop.take_choices_of(segmenter)
        self._on_fitted(segmenter, was_loaded=True)

    def _on_fitted(self, segmenter: Segmenter, *, was_loaded: bool = False) -> None:
        self.plot.finish()
        self.segmenter_bar.hold(segmenter, was_loaded=was_loaded)
        self.device.setText(f"Device: {segmenter.device}, preset {segmenter.settings['preset']}")
