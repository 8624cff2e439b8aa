"""The dock in which the user chooses what to learn from, what to segment, and how."""

from functools import partial
from pathlib import Path

from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QFileDialog, QLabel, QVBoxLayout, QWidget

from napari_fewshot.core.guess import Guess
from napari_fewshot.core.progress import Progress
from napari_fewshot.gui.choices.contrast_tools import ContrastTools
from napari_fewshot.gui.choices.label_sources import is_partial, label_sources
from napari_fewshot.gui.choices.method import MethodChoice
from napari_fewshot.gui.choices.reference_rows import KINDS, ReferenceRows
from napari_fewshot.gui.choices.segmenter_bar import SegmenterBar
from napari_fewshot.gui.choices.target_list import TargetList
from napari_fewshot.gui.docks import open_dock
from napari_fewshot.gui.layers import RESULT_MARK, is_painted_on, is_same
from napari_fewshot.gui.parts import (
    ELLIPSIS,
    JobStatus,
    button,
    column,
    plain_text,
    row,
    scrolling,
    was_undocked,
)
from napari_fewshot.gui.reader import add_files
from napari_fewshot.gui.training_plot import TrainingPlot
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.pipeline.references import PARTIAL_KINDS
from napari_fewshot.pipeline.summary import summarise

_ERRORS_SHOWN = 3


class FewshotWidget(QWidget):
    """Segment from examples. It passes the user's choices to the viewer's session."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._is_closed = False
        self.workspace = workspace = Workspace.of(napari_viewer)
        self.session = workspace.session

        self.references = ReferenceRows(napari_viewer)
        self.references.restore(workspace.reference_layers, self.session.label_kind)
        self.targets = TargetList(napari_viewer)
        self.contrast_tools = ContrastTools(workspace)
        self.method = MethodChoice(self.contrast_tools)
        self.method.choose(self.session.method, self.session.options)
        self.segmenter_bar = SegmenterBar(workspace)
        self.plot = TrainingPlot()
        self.run_button = button(
            "Run", "Learn from the references, and segment all that is not accepted.", self._run
        )
        self.cancel_button = button("Cancel", "Stop, and keep what is finished.", self._cancel)
        self.review_button = button(
            "Review", "Correct, accept and measure the results.", self.open_review
        )
        self.open_button = button(
            f"Open images{ELLIPSIS}",
            "Images, masks or polygons. Choose all of a series' slices, or of a scene's bands.",
            self._open_images,
        )
        self.project_button = button(
            "",
            "A folder of images, or the results of a folder run. Your work is saved as you go.",
            self._toggle_project,
        )
        self._job_status = JobStatus(workspace.jobs)
        self.status = self._job_status.text
        self.hint = plain_text()
        self.summary = plain_text()
        self.device = plain_text("Device: chosen at the first run")
        self._lay_out()
        self._connect()
        self._on_layers_changed()
        self._on_state_changed()

    @classmethod
    def open(cls, viewer: Viewer) -> "FewshotWidget":
        """Return this dock, opening it if need be."""
        return open_dock(viewer, cls, "Segment from examples")

    @property
    def is_running(self) -> bool:
        """Whether the session is at work."""
        return self.session.jobs.is_busy

    def open_review(self) -> QWidget:
        """Bring up the review dock, and return it."""
        from napari_fewshot.gui.review import ReviewWidget  # It opens this dock in turn.

        review = open_dock(self._viewer, ReviewWidget, "Review and correct", tabify=True)
        review.parent().show()
        review.parent().raise_()
        review.select_result()
        return review

    def changeEvent(self, event: QEvent) -> None:
        """Cancel the run when this dock is closed."""
        if was_undocked(self, event):
            self._is_closed = True
            self.session.jobs.cancel()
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
        for part in (self.summary, self.hint, buttons, self.plot, self._job_status, self.device):
            layout.addWidget(part)

    def _connect(self) -> None:
        for part in (self.references, self.targets, self.method, self.segmenter_bar):
            part.changed.connect(self._on_choice)
        self.contrast_tools.limits_taken.connect(partial(self.method.set_option, "contrast"))
        self.plot.stop_button.clicked.connect(self._finish_early)
        self.workspace.jobs.progressed.connect(self._on_progress)
        self.workspace.jobs.busy_changed.connect(self._on_busy_changed)
        self.workspace.state_changed.connect(self._on_state_changed)
        self.workspace.project_changed.connect(self._on_project_changed)
        events = self._viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed, events.reordered):
            emitter.connect(self._on_layers_changed)

    def _on_layers_changed(self, event: Event | None = None) -> None:
        if event is not None and event.type == "inserted" and RESULT_MARK in event.value.metadata:
            return  # A run may add hundreds, and none changes a choice.
        for layer in self._viewer.layers:
            layer.events.blending.connect(self._on_layers_changed)
        for layer in label_sources(self._viewer):
            layer.events.set_data.connect(self._on_labels_redrawn)
            if is_painted_on(layer):
                layer.events.paint.connect(self._on_painted)
        self.references.refresh()
        self._on_choice()

    def _on_painted(self, event: Event) -> None:
        self.references.note_painted(event.source)
        is_reference = any(is_same(labels, event.source) for _, labels in self._pairs())
        if is_reference and not self._what_is_missing():
            self.session.note_stroke()

    def _on_labels_redrawn(self, _event: Event) -> None:
        if not self.is_running and not self.run_button.isEnabled() and not self.session.project:
            self.references.refresh()
            self._on_choice()

    def _on_choice(self) -> None:
        """Pass the user's choices on to the session."""
        if self._is_closed:
            return
        session = self.session
        session.method = self.method.name
        session.options = self.method.options
        session.label_kind = self.references.kind_box.currentData()
        self.workspace.shows_points = self.method.show_points.isChecked()
        pairs = self._pairs()
        finished = [labels for _, labels in pairs if labels is not None]
        if session.label_kind not in PARTIAL_KINDS:
            finished += [
                image
                for image, labels in pairs
                if image is not None and image.ndim == 2
                if labels is None or not is_partial(labels, image)
            ]
        self.targets.refresh(finished)
        ready = [pair for pair in pairs if self.references.is_ready(*pair)]
        self.workspace.choose(ready, self.targets.chosen)
        self._update()

    def _update(self) -> None:
        """Show what can be done now."""
        session = self.session
        self.references.setEnabled(not session.reuses_segmenter)
        self.method.set_fixed(session.reuses_segmenter)
        self._layer_choices.setVisible(session.project is None)
        self.project_button.setText(
            "Close the project" if session.project else f"Open a folder as a project{ELLIPSIS}"
        )
        self.summary.setVisible(session.has_segmenter_for_this_data)
        missing = None if self.is_running else self._what_is_missing()
        self.hint.setText(missing or "")
        self.hint.setVisible(bool(missing))
        self.run_button.setEnabled(not self.is_running and not missing)
        self.cancel_button.setEnabled(self.is_running)

    def _pairs(self) -> list[tuple[Layer | None, Layer | None]]:
        needs_none = self.session.reuses_segmenter or self.session.project
        return [] if needs_none else self.references.pairs

    def _what_is_missing(self) -> str | None:
        session = self.session
        if not session.reuses_segmenter and not session.has_something_to_learn:
            if session.project:
                return "Paint the object on one image, and accept it under Review."
            if missing := self.references.what_is_missing():
                return missing
        if session.project or self.targets.chosen:
            return None
        return "Open or tick an image to segment."

    def _run(self) -> None:
        self._on_choice()
        self.session.run()

    def _cancel(self) -> None:
        self.session.jobs.cancel()
        self.workspace.jobs.said.emit(f"Cancelling{ELLIPSIS}")

    def _finish_early(self) -> None:
        self.session.jobs.finish_early()

    def _open_images(self) -> None:
        if errors := add_files(self._viewer, QFileDialog.getOpenFileNames(self, "Open images")[0]):
            self.status.setText(" ".join(errors[:_ERRORS_SHOWN]))

    def _toggle_project(self) -> None:
        if self.session.project:
            self.workspace.close_project()
        elif name := QFileDialog.getExistingDirectory(self, "Open a folder of images or results"):
            self.session.open_project(Path(name))

    def _on_project_changed(self) -> None:
        if self.session.project and not self._is_closed:
            self.method.choose(self.session.method, dict(self.session.options))
            self.open_review()
        self._on_choice()

    def _on_state_changed(self) -> None:
        self.plot.finish()
        if segmenter := self.session.adjusted_segmenter():
            self.summary.setText(summarise(segmenter.predictor.header, _in_the_window))
            preset = segmenter.settings["preset"]
            self.device.setText(f"Device: {segmenter.device}, preset {preset}")
        self._update()

    def _on_progress(self, progress: Progress) -> None:
        if progress.figures:
            self.plot.add(progress)

    def _on_busy_changed(self) -> None:
        if self.is_running:
            self.plot.reset()
        else:
            self.plot.finish()
        self._update()


def _in_the_window(guess: Guess) -> str:
    """Name the control that overrules a guess."""
    if guess.option == "label_kind":
        return f"the kind of labels to '{KINDS[guess.value]}'"
    if guess.option == "class_field":
        return "a field called 'class' in that file"
    if guess.option == "planes":
        return "the planes by rolling napari's axes"
    return f"{guess.option} to {guess.value} under Settings"
