"""Name the classes, and put their measurements into layers and CSV files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.gui.parts import ELLIPSIS, ask_where_to_save, button, fill, plain_text, row
from napari_fewshot.gui.reviewing.object_layers import layout_of, numbered_array
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.io.tables import write_csv
from napari_fewshot.io.units import VOXELS
from napari_fewshot.objects.frames import Row
from napari_fewshot.objects.measurements import IN_3D, Measurements, describe_volume, table_of
from napari_fewshot.session.jobs import Job
from napari_fewshot.session.measuring import prepare_measuring
from napari_fewshot.store.annotation import Annotation

_GROUPINGS = {
    "classes": "A row for each class",
    "objects": "A row for each object",
    "objects-3d": "A row for each object in 3D",
    "volumes": "A row for each class's volume",
}
_MAX_VOLUMES_SHOWN = 8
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
        self.is_time = QCheckBox("Time series")
        self.is_time.setToolTip("The first slider is time, even if the file does not say so.")
        self.keep_specks = QCheckBox("Count specks")
        self.keep_specks.setToolTip("In 3D, count even the pieces far below an object's size.")
        self.volumes = plain_text()
        self.volumes.hide()
        self.measure_button = button(
            "Measure", "Fill the features tables of the results in the viewer.", self._measure
        )
        self.export_button = button(
            f"Save CSV{ELLIPSIS}", "Measure all the images.", self._ask_for_file
        )
        buttons = row(self.measure_button, self.export_button)
        options = row(self.is_time, self.keep_specks)
        naming = row(self.label, self.name)
        fill(QVBoxLayout(self), [naming, self.grouping, options, buttons, self.volumes])
        self.name.textEdited.connect(self._rename)
        self.label.valueChanged.connect(self._show_name)
        workspace.state_changed.connect(self._show_name)
        workspace.labels_changed.connect(self._clear_volumes)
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
            works = self._prepare(self._workspace.views)
            self._clear_volumes()
            return Job(
                lambda: ((annotation, work()) for annotation, work in works.items()),
                lambda result: self._show(*result),
                "Measured. See Layers > Visualize > Features table widget.",
            )

        self._session.jobs.add(prepare)

    def _prepare(
        self, annotations: Iterable[Annotation]
    ) -> dict[Annotation, Callable[[], Measurements]]:
        """Return the work of measuring each of these that has labels, as it is now."""
        self._workspace.collect_edits()
        by = self.grouping.currentData()
        works = {}
        for annotation in annotations:
            if annotation.blocks:
                view = self._workspace.views.get(annotation)
                layer = view.images[0] if view else None
                layout = layout_of(annotation.image, layer, is_time=self.is_time.isChecked())
                works[annotation] = prepare_measuring(
                    annotation, by, layout, keep_specks=self.keep_specks.isChecked()
                )
        if not works:
            raise FewshotError("There are no results to measure yet.")
        return works

    def _show(self, annotation: Annotation, measured: Measurements) -> None:
        view = self._workspace.views.get(annotation)
        if view is None or view.labels is None:
            return
        view.labels.features = _features(measured.total_rows(), "label")
        if lines := _describe_volumes(annotation, measured):
            self.volumes.setText("\n".join([*self.volumes.text().splitlines(), *lines]))
            self.volumes.show()
        if measured.numbering is not None:
            numbered = numbered_array(annotation.image, measured.numbering)
            layer = view.show_extra("objects", Labels, numbered)
            # The image may have been given its scale since the layer was made.
            layer.scale = view.images[0].scale
            layer.units = view.images[0].units
            layer.features = _features(measured.object_rows(), "object")
            # The next measuring replaces it, so corrections belong in the result.
            layer.editable = False

    def _clear_volumes(self) -> None:
        self.volumes.clear()
        self.volumes.hide()

    def _rename(self, name: str) -> None:
        self._session.name_classes({self.label.value(): name.strip()})

    def _show_name(self) -> None:
        name = self._session.class_names.get(self.label.value(), "")
        if name != self.name.text().strip():
            self.name.setText(name)


def _describe_volumes(annotation: Annotation, measured: Measurements) -> list[str]:
    """Return lines such as "spleen 349 mL", unless the planes may be no volume at all."""
    has_spacing = measured.layout.voxel_volume[1] != VOXELS
    if not measured.has_volumes or not (has_spacing or measured.by in IN_3D):
        return []
    rows = measured.volume_rows()
    lines = [f"{annotation.name}:", *map(describe_volume, rows[:_MAX_VOLUMES_SHOWN])]
    if len(rows) > _MAX_VOLUMES_SHOWN:
        lines.append(f"{ELLIPSIS} and {len(rows) - _MAX_VOLUMES_SHOWN} more in the table.")
    if unlabelled := annotation.image.plane_count - measured.plane_count:
        lines.append(f"Without {unlabelled} planes that are not segmented yet.")
    if measured.specks:
        lines.append(f"Specks included: {measured.specks:,}.")
    return lines


def _features(rows: list[Row], key: str) -> dict[str, list[object]]:
    """Turn rows into columns. napari finds a label's row by the column `index`."""
    names = rows[0] if rows else [key]
    return {"index" if name == key else name: [row[name] for row in rows] for name in names}
