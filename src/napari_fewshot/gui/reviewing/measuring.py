"""Name the classes, and put their measurements into layers and CSV files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from napari.layers import Labels
from qtpy.QtWidgets import QComboBox, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.gui.layers import pixel_area_of
from napari_fewshot.gui.parts import ELLIPSIS, ask_where_to_save, button, fill, row
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.io.tables import write_csv
from napari_fewshot.objects.measurements import Measurements, Row, table_of
from napari_fewshot.session.jobs import Job
from napari_fewshot.session.measuring import prepare_measuring
from napari_fewshot.store.annotation import Annotation

_GROUPINGS = {
    "classes": "A row for each class",
    "objects": "A row for each object",
    "objects-3d": "A row for each object in 3D",
}
_MAX_LABEL = 2**31 - 1
_LABEL_WIDTH = 130


class MeasurePanel(QWidget):
    """The part of the review dock under "Classes and measurements"."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._session = workspace.session
        self.label = QSpinBox()
        self.label.setRange(1, _MAX_LABEL)
        self.label.setPrefix("Label ")
        self.label.setMaximumWidth(_LABEL_WIDTH)
        self.name = QLineEdit()
        self.name.setPlaceholderText("its class's name")
        self.grouping = QComboBox()
        self.grouping.setToolTip("Objects are numbered, and touching ones part at their necks.")
        self.grouping.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for grouping, title in _GROUPINGS.items():
            self.grouping.addItem(title, grouping)
        self.measure_button = button(
            "Measure", "Fill the features tables of the results in the viewer.", self._measure
        )
        self.export_button = button(
            f"Save CSV{ELLIPSIS}", "Measure all the images.", self._ask_for_file
        )
        buttons = row(self.measure_button, self.export_button)
        fill(QVBoxLayout(self), [row(self.label, self.name), self.grouping, buttons])
        self.name.textEdited.connect(self._rename)
        self.label.valueChanged.connect(self._show_name)
        workspace.state_changed.connect(self._show_name)
        self._show_name()

    def export(self, path: Path) -> None:
        """Measure all the images into a CSV file."""

        def prepare() -> Job[None]:
            works = list(self._prepare(self._session.annotations).values())

            def measure_all() -> Iterator[None]:
                measured = []
                for done, work in enumerate(works):
                    report("Measuring the images", done, len(works))
                    measured.append(work())
                write_csv(path, table_of(measured))
                yield

            return Job(measure_all, ending=f"Saved {path.name}.")

        self._session.jobs.add(prepare)

    def _ask_for_file(self) -> None:
        try:
            if path := ask_where_to_save(self, "Save the table", "measurements.csv", "Tables"):
                self.export(path)
        except FewshotError as error:
            self._session.jobs.said.emit(str(error))

    def _measure(self) -> None:
        def prepare() -> Job[tuple[Annotation, Measurements]]:
            by_object = self.grouping.currentData() != "classes"
            works = self._prepare(self._workspace.views, with_numbers=by_object)
            return Job(
                lambda: ((annotation, work()) for annotation, work in works.items()),
                lambda result: self._show(*result),
                "Measured. See Layers > Visualize > Features table widget.",
            )

        self._session.jobs.add(prepare)

    def _prepare(
        self, annotations: Iterable[Annotation], *, with_numbers: bool = False
    ) -> dict[Annotation, Callable[[], Measurements]]:
        """Return the work of measuring each of these that has labels, as it is now."""
        self._workspace.collect_edits()
        by = self.grouping.currentData()
        works = {}
        for annotation in annotations:
            if annotation.blocks:
                view = self._workspace.views.get(annotation)
                area = pixel_area_of(view.images[0], annotation.image.plane_axes) if view else None
                works[annotation] = prepare_measuring(
                    annotation, by, area, with_numbers=with_numbers
                )
        if not works:
            raise FewshotError("There are no results to measure yet.")
        return works

    def _show(self, annotation: Annotation, measured: Measurements) -> None:
        view = self._workspace.views.get(annotation)
        if view is None or view.labels is None:
            return
        view.labels.features = _features(measured.total_rows(), "label")
        if measured.numbered is not None:
            layer = view.show_extra("objects", Labels, measured.numbered)
            layer.features = _features(measured.object_rows(), "object")
            # The next measuring replaces it, so corrections belong in the result.
            layer.editable = False

    def _rename(self, name: str) -> None:
        self._session.name_classes({self.label.value(): name.strip()})

    def _show_name(self) -> None:
        name = self._session.class_names.get(self.label.value(), "")
        if name != self.name.text().strip():
            self.name.setText(name)


def _features(rows: list[Row], key: str) -> dict[str, list[object]]:
    """Turn rows into columns. napari finds a label's row by the column `index`."""
    names = rows[0] if rows else [key]
    return {"index" if name == key else name: [row[name] for row in rows] for name in names}
