"""The dock widget that segments a folder of files into another."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QCheckBox, QFormLayout, QWidget

from napari_fewshot.batch.inputs import find_inputs, of_other_types, results_folder
from napari_fewshot.batch.report import CONTACT_SHEET, TABLE, Outcome, summarise
from napari_fewshot.batch.run import FolderRun
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.docks import SEGMENT, open_dock
from napari_fewshot.gui.job_queue import JobQueue, Task
from napari_fewshot.gui.parts import JobStatus, button, plain_text, was_undocked


class FolderWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer, self.jobs = napari_viewer, JobQueue()
        self.inputs, self.output = (
            FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY) for _ in range(2)
        )
        self.polygons = QCheckBox("Also write polygons (GeoJSON)")
        self.run_button = button("Run", "A rerun resumes, and keeps corrected masks.", self._run)
        self.status = JobStatus(self.jobs, with_cancel=True)
        hint = plain_text()
        hint.setText("Uses the segmenter that 'Segment from examples' last learned or loaded.")
        layout = QFormLayout(self)
        layout.addRow(hint)
        layout.addRow("Images", self.inputs.native)
        layout.addRow("Results", self.output.native)
        for part in (self.polygons, self.run_button, self.status):
            layout.addRow(part)
        self.jobs.busy_changed.connect(self._update)
        self.destroyed.connect(self.jobs.abandon)

    def changeEvent(self, event: Any) -> None:  # noqa: N802
        if was_undocked(self, event):
            self.jobs.abandon()
        super().changeEvent(event)

    def _run(self) -> None:
        self.jobs.add(self._prepare)

    def _update(self) -> None:
        self.run_button.setEnabled(not self.jobs.is_busy)

    def _prepare(self) -> Task:
        main = open_dock(self._viewer, SEGMENT)
        if not (self.inputs.line_edit.value.strip() and self.output.line_edit.value.strip()):
            raise FewshotError("Choose the folder of images, and one for the results.")
        if (segmenter := main.segmenter_bar.as_adjusted) is None:
            raise FewshotError("Run or load a segmenter in 'Segment from examples' first.")
        inputs, output = (
            Path(each.line_edit.value.strip()).expanduser() for each in (self.inputs, self.output)
        )
        polygons, outcomes = self.polygons.isChecked(), list[Outcome]()

        def work() -> Iterator[Outcome]:
            nonlocal output
            output = results_folder(files := find_inputs([inputs]), output)
            return FolderRun(segmenter, output, polygons).segment(files)

        def ending(was_cancelled: bool) -> str:
            summary = f"{'Cancelled. ' * was_cancelled}{summarise(outcomes, output)} See {TABLE} and {CONTACT_SHEET}."
            remarks = [
                of_other_types([inputs]),
                *(each.error or each.entry.note for each in outcomes),
            ]
            return "\n".join([summary, *islice(filter(None, remarks), 4)])

        return Task(work, outcomes.append, ending)
