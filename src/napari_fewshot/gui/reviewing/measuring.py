"""Naming the classes, and putting their measurements into layers and CSV files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from napari_fewshot.annotation.record import Record
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.gui.job_queue import Task
from napari_fewshot.gui.layers import pixel_area_of
from napari_fewshot.gui.loop import Loop
from napari_fewshot.gui.parts import button, row
from napari_fewshot.images.measurements import Grouping, LabelledPlane, Measurements, table_of
from napari_fewshot.io.tables import write_csv

_GROUPINGS = {
    "classes": "A row for each class",
    "objects": "A row for each object",
    "objects-3d": "A row for each object in 3D",
}


class MeasurePanel(QWidget):
    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop
        self.label, self.name = QSpinBox(), QLineEdit()
        self.label.setRange(1, 2**31 - 1)
        self.label.setPrefix("Label ")
        self.label.setMaximumWidth(130)
        self.name.setPlaceholderText("its class's name")
        self.grouping = QComboBox()
        self.grouping.setToolTip(
            "Objects get numbers of their own, and touching ones part at their necks."
        )
        self.grouping.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for grouping, title in _GROUPINGS.items():
            self.grouping.addItem(title, grouping)
        self.measure_button = button(
            "Measure", "Fill the features tables of the results in the viewer.", self._measure
        )
        self.export_button = button(
            "Save CSV\N{HORIZONTAL ELLIPSIS}", "Measure all the images.", self._ask_for_file
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (
            row(self.label, self.name),
            self.grouping,
            row(self.measure_button, self.export_button),
        ):
            layout.addWidget(part)
        self.name.textEdited.connect(self._rename)
        self.label.valueChanged.connect(self._show_name)
        loop.project_changed.connect(self._show_name)
        loop.fitted.connect(self._show_name)
        self._show_name()

    def export(self, path: Path) -> None:
        def prepare() -> Task:
            jobs, names = self._prepare(self._loop.workspace.sheets), self._loop.class_names

            def work() -> Iterator[None]:
                measured = []
                for done, job in enumerate(jobs.values()):
                    report("Measuring the images", done, len(jobs))
                    measured.append(job())
                write_csv(path, table_of(measured, names))
                yield

            return Task(work, lambda _: None, f"Saved {path.name}.")

        self._loop.jobs.add(prepare)

    def _ask_for_file(self) -> None:
        if name := QFileDialog.getSaveFileName(
            self, "Save the measurements", "measurements.csv", "Tables (*.csv)"
        )[0]:
            self.export(Path(name))

    def _measure(self) -> None:
        def prepare() -> Task:
            jobs = self._prepare(
                self._loop.workspace.views, with_numbers=self.grouping.currentData() != "classes"
            )
            ending = "Measured. See Layers > Visualize > Features table widget."
            return Task(
                lambda: ((sheet, job()) for sheet, job in jobs.items()),
                lambda each: self._show(*each),
                ending,
            )

        self._loop.jobs.add(prepare)

    def _prepare(
        self, sheets: Iterable[Sheet], *, with_numbers: bool = False
    ) -> dict[Sheet, Callable[[], Measurements]]:
        """The sheets that have labels, each with the work of measuring it as it is now."""
        jobs = {}
        for sheet in sheets:
            if view := self._loop.workspace.views.get(sheet):
                sheet.end_stroke(range(len(sheet)))
            if planes := [
                (place, place.record) for place in sheet.places() if place.record.state != "new"
            ]:
                area = pixel_area_of(view.images[0], sheet.plane_axes) if view else None
                jobs[sheet] = partial(
                    _measure, sheet, planes, self.grouping.currentData(), area, with_numbers
                )
        if not jobs:
            raise FewshotError("There are no results to measure yet.")
        return dict(jobs)

    def _show(self, sheet: Sheet, measured: Measurements) -> None:
        if (view := self._loop.workspace.views.get(sheet)) and view.labels is not None:
            view.labels.features = _features(measured.total_rows(self._loop.class_names), "label")
            if measured.numbered is not None:
                layer = view.show_extra("objects", Labels, measured.numbered)
                layer.features = _features(measured.object_rows(self._loop.class_names), "object")
                layer.editable = (
                    False  # The next measuring replaces it, so corrections belong in the result.
                )

    def _rename(self, name: str) -> None:
        self._loop.name_classes({self.label.value(): name.strip()})

    def _show_name(self) -> None:
        if not self.name.hasFocus():
            self.name.setText(self._loop.class_names.get(self.label.value(), ""))


def _measure(
    sheet: Sheet,
    planes: list[tuple[Place, Record]],
    by: Grouping,
    area: tuple[float, str] | None,
    with_numbers: bool,
) -> Measurements:
    labelled = (
        LabelledPlane(
            place.region,
            record.labels(sheet.plane_shape),
            {"image": sheet.name, "plane": place.plane, "state": record.state},
        )
        for place, record in planes
    )
    return Measurements(
        sheet.read(), labelled, by, area, np.zeros(sheet.shape, np.uint32) if with_numbers else None
    )


def _features(rows: list[dict[str, Any]], key: str) -> dict[str, list[Any]]:
    """napari finds a label's row by the column `index`."""
    return {
        "index" if name == key else name: [each[name] for each in rows]
        for name in (rows[0] if rows else [key])
    }
