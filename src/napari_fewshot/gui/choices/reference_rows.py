"""Choose the references, and say what kind of labels they have."""

from collections.abc import Sequence
from uuid import UUID

from napari import Viewer
from napari.layers import Layer, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QPushButton, QVBoxLayout, QWidget

from napari_fewshot.gui.choices.label_sources import has_labels, label_sources
from napari_fewshot.gui.choices.reference_row import ReferenceRow
from napari_fewshot.gui.layers import (
    RESULT_MARK,
    fits,
    image_layers,
    is_painted_on,
    is_same,
    shape_of,
)
from napari_fewshot.gui.parts import fill

KINDS = {
    "auto": "Complete masks",
    "sparse": "A few strokes of each class",
    "scribbles": "Scribbles, with 1 as background",
    "part": "Only a part is labelled",
    "objects": "Each value is an object",
    "classes": "Each value is a class",
}


class ReferenceRows(QWidget):
    """A row for each reference."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._painted: set[UUID] = set()
        self.rows: list[ReferenceRow] = []
        self.kind_box = QComboBox()
        self.kind_box.setToolTip(
            "What the labels are. A labelled part is the box around all that is painted."
        )
        for kind, title in KINDS.items():
            self.kind_box.addItem(title, kind)
        self.kind_box.currentIndexChanged.connect(self.changed)
        self.add_button = QPushButton("Add another reference")
        self.add_button.setToolTip("A few varied references usually do better than one.")
        self.add_button.clicked.connect(self._add_row)
        fill(QVBoxLayout(self), [self.kind_box, self.add_button])
        self._add_row()

    @property
    def pairs(self) -> list[tuple[Layer | None, Layer | None]]:
        """Each row's image and labels."""
        return [(row.image.layer, row.labels.layer) for row in self.rows]

    def restore(self, pairs: Sequence[tuple[Layer, Layer]], kind: str) -> None:
        """Show the choices that were made before this dock was last closed."""
        self.kind_box.setCurrentIndex(self.kind_box.findData(kind))
        present = [pair for pair in pairs if all(layer in self._viewer.layers for layer in pair)]
        while len(self.rows) < len(present):
            self._add_row()
        for row, (image, labels) in zip(self.rows, present, strict=False):
            row.restore(image, labels)

    def note_painted(self, labels: Layer) -> None:
        """Count a layer as painted. napari announces a stroke before it reaches the data."""
        if labels.unique_id in self._painted:
            return
        self._painted.add(labels.unique_id)
        self.refresh()
        for row in self.rows:
            if is_same(row.labels.layer, labels):
                row.follow_first_stroke()
        self.changed.emit()

    def refresh(self) -> None:
        """Follow the layer list."""
        for row in self.rows:
            row.refresh(self._suggest_labels(row))
            row.remove_button.setVisible(len(self.rows) > 1)

    def what_is_missing(self) -> str | None:
        """Say what the user must do before the references can be learned from."""
        if not image_layers(self._viewer):
            return "Open an image, or try File > Open Sample > Few-shot segmentation."
        if all(labels is None for _, labels in self.pairs):
            return "Add a labels layer and paint the object, or open its mask."
        for image, labels in self.pairs:
            if image is None or labels is None:
                return "Choose an image and its labels for each reference."
            if not fits(labels, image):
                is_shapes = isinstance(labels, Shapes)
                own = f"{labels.ndim} axes" if is_shapes else f"shape {shape_of(labels)}"
                return f"'{labels.name}' has {own}, but '{image.name}' has {shape_of(image)}."
            if self._is_empty(labels):
                return f"Paint the object in '{labels.name}'."
        return None

    def is_ready(self, image: Layer | None, labels: Layer | None) -> bool:
        """Tell whether a pair can be learned from."""
        return image is not None and labels is not None and not self._is_empty(labels)

    def _suggest_labels(self, row: ReferenceRow) -> Layer | None:
        """For a row without painted labels, pick the user's topmost that no other row has."""
        current = row.labels.layer
        if (
            is_painted_on(current)
            and current in self._viewer.layers
            and not self._is_empty(current)
        ):
            return None
        used = [other.labels.layer for other in self.rows if other is not row]
        free = [
            layer
            for layer in label_sources(self._viewer)
            if RESULT_MARK not in layer.metadata and not any(is_same(layer, it) for it in used)
        ]
        # An image may only look like a mask, so any real labels layer is the better guess.
        free.sort(key=lambda layer: (is_painted_on(layer), not self._is_empty(layer)))
        return free[-1] if free else None

    def _is_empty(self, labels: Layer) -> bool:
        if labels.unique_id not in self._painted and has_labels(labels):
            self._painted.add(labels.unique_id)
        return labels.unique_id not in self._painted

    def _add_row(self) -> None:
        row = ReferenceRow(self._viewer)
        row.changed.connect(self.changed)
        row.remove_button.clicked.connect(self._remove_row)
        self.layout().insertWidget(len(self.rows), row)
        self.rows.append(row)
        self.refresh()
        self.changed.emit()

    def _remove_row(self) -> None:
        row = self.sender().parent()
        self.rows.remove(row)
        row.hide()
        row.deleteLater()
        self.refresh()
        self.changed.emit()
