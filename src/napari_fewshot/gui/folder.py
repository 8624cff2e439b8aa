"""The dock that segments a folder of files into another."""

from collections.abc import Iterator
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from napari import Viewer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QCheckBox, QFormLayout, QWidget

from napari_fewshot.batch.inputs import find_inputs, results_folder
from napari_fewshot.batch.outcome import Outcome, summarise
from napari_fewshot.batch.run import FolderRun
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.jobs import QtJobs
from napari_fewshot.gui.parts import JobStatus, button, plain_text, was_undocked
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.session.jobs import Job
from napari_fewshot.store.layout import CONTACT_SHEET, TABLE

_REMARKS_SHOWN = 4


class FolderWidget(QWidget):
    """Segment a folder, with the segmenter of the viewer's session."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._session = Workspace.of(napari_viewer).session
        self.jobs = QtJobs()
        self.inputs = FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY)
        self.output = FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY)
        self.polygons = QCheckBox("Also write polygons (GeoJSON)")
        self.recursive = QCheckBox("Take the images in subfolders too")
        self.run_button = button("Run", "A rerun resumes, and keeps corrected masks.", self._run)
        self.status = JobStatus(self.jobs, with_cancel=True)
        layout = QFormLayout(self)
        layout.addRow(
            plain_text("Uses the segmenter that 'Segment from examples' last learned or loaded.")
        )
        layout.addRow("Images", self.inputs.native)
        layout.addRow("Results", self.output.native)
        for part in (self.recursive, self.polygons, self.run_button, self.status):
            layout.addRow(part)
        self.jobs.busy_changed.connect(self._update)
        self.destroyed.connect(self.jobs.abandon)

    def changeEvent(self, event: QEvent) -> None:
        """Cancel the run when this dock is closed."""
        if was_undocked(self, event):
            self.jobs.abandon()
        super().changeEvent(event)

    def _run(self) -> None:
        self.jobs.queue.add(self._prepare)

    def _update(self) -> None:
        self.run_button.setEnabled(not self.jobs.queue.is_busy)

    def _prepare(self) -> Job[Outcome]:
        names = [edit.line_edit.value.strip() for edit in (self.inputs, self.output)]
        if not all(names):
            raise FewshotError("Choose the folder of images, and one for the results.")
        segmenter = self._session.adjusted_segmenter()
        if segmenter is None:
            raise FewshotError("Run or load a segmenter in 'Segment from examples' first.")
        inputs, output = (Path(name).expanduser() for name in names)
        polygons = self.polygons.isChecked()
        recursive = self.recursive.isChecked()
        outcomes: list[Outcome] = []
        remarks = []

        def work() -> Iterator[Outcome]:
            nonlocal output
            found = find_inputs([inputs], recursive=recursive)
            output = results_folder(found.sources, output)
            remarks.append(found.describe_the_rest("tick the box for their images"))
            run = FolderRun(segmenter, output, polygons)
            yield from run.segment(found.sources)
            remarks.extend(run.notices)

        def ending(was_cancelled: bool) -> str:
            summary = f"{summarise(outcomes, output)} See {TABLE} and {CONTACT_SHEET}."
            if was_cancelled:
                summary = f"Cancelled. {summary}"
            remarks.extend(outcome.error or outcome.note or "" for outcome in outcomes)
            return "\n".join([summary, *list(filter(None, remarks))[:_REMARKS_SHOWN]])

        return Job(work, outcomes.append, ending)
