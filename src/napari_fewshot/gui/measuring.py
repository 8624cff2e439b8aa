"""Naming the classes, and putting their measurements into layers and CSV files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from napari_fewshot.annotation.measurements import Measured, Subject, measure, totals
from napari_fewshot.annotation.sheet import Sheet
from napari_fewshot.errors import FewshotError
from napari_fewshot.files.tables import write_csv
from napari_fewshot.gui.job_queue import Task
from napari_fewshot.gui.loop import Loop
from napari_fewshot.gui.parts import button, row


class MeasurePanel(QWidget):
    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop
        self.label, self.name = QSpinBox(), QLineEdit()
        self.label.setRange(1, 2**31 - 1)
        self.label.setPrefix("Label ")
        self.label.setMaximumWidth(130)
        self.name.setPlaceholderText("its class's name")
        self.by_object = QCheckBox("Split into numbered objects")
        self.by_object.setToolTip("A row for each object, not for each class. Touching objects part at their necks.")
        self.measure_button = button("Measure", "Fill the features tables of the results in the viewer.", self._measure)
        self.export_button = button("Save CSV\N{HORIZONTAL ELLIPSIS}", "Measure all the images.", self._ask_for_file)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (row(self.label, self.name), self.by_object, row(self.measure_button, self.export_button)):
            layout.addWidget(part)
        self.name.textEdited.connect(self._rename)
        self.label.valueChanged.connect(self._show_name)
        loop.project_changed.connect(self._show_name)
        self._show_name()

    def export(self, path: Path) -> None:
        def prepare() -> Task:
            subjects = [self._subject(sheet) for sheet in self._loop.workspace.sheets]
            names, by_object = self._loop.class_names, self.by_object.isChecked()

            def work() -> Iterator[None]:
                results = measure(subjects, names)
                write_csv(path, [row for each in results for row in (each.objects if by_object else each.classes)])
                yield

            return Task(work, lambda _: None, f"Saved {path.name}.")

        self._loop.jobs.add(prepare)

    def _ask_for_file(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save the measurements", "measurements.csv", "Tables (*.csv)")[0]:
            self.export(Path(name))

    def _measure(self) -> None:
        def prepare() -> Task:
            subjects = [self._subject(sheet, self.by_object.isChecked()) for sheet in self._loop.workspace.views]
            if not subjects:
                raise FewshotError("There are no results to measure yet.")
            work = partial(measure, subjects, self._loop.class_names)
            return Task(work, self._show, "Measured. See Layers > Visualize > Features table widget.")

        self._loop.jobs.add(prepare)

    def _subject(self, sheet: Sheet, wants_numbers: bool = False) -> Subject:
        if not (view := self._loop.workspace.views.get(sheet)):
            return Subject(sheet, list(sheet.records))
        sheet.end_stroke(range(len(sheet)))
        image, axes = view.images[0], sheet.plane_axes
        origin, *steps = (np.array(image.data_to_world(at)) for at in (np.zeros(image.ndim), *np.eye(image.ndim)))
        sides = np.array([steps[axis] - origin for axis in axes])
        first, second = (str(image.units[axis]) for axis in axes)
        unit = f"{first}\N{SUPERSCRIPT TWO}" if first == second else f"{first}\N{MIDDLE DOT}{second}"
        return Subject(sheet, list(sheet.records), float(np.sqrt(np.linalg.det(sides @ sides.T))), unit, wants_numbers)

    def _show(self, measured: Measured) -> None:
        if (view := self._loop.workspace.views.get(measured.sheet)) and view.labels is not None:
            view.labels.features = _features(totals(measured.classes), "label")
            if measured.numbered is not None:
                layer = view.show_extra("objects", Labels, measured.numbered)
                layer.features = _features(measured.objects, "object")
                layer.editable = False  # The next measuring replaces it, so corrections belong in the result.

    def _rename(self, name: str) -> None:
        self._loop.name_class(self.label.value(), name.strip())

    def _show_name(self) -> None:
        self.name.setText(self._loop.class_names.get(self.label.value(), ""))


def _features(rows: list[dict[str, Any]], key: str) -> dict[str, list[Any]]:
    """napari finds a label's row by the column `index`."""
    return {"index" if name == key else name: [each[name] for each in rows] for name in (rows[0] if rows else [key])}
