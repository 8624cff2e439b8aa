"""Choosing the references: pairs of an image layer and a labels layer."""

from collections.abc import Sequence
from typing import Any

from napari.layers import Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from napari_fewshot.gui.choices.label_sources import has_labels, label_sources
from napari_fewshot.gui.layers import (
    RESULT_MARK,
    evidence,
    fits,
    image_in_sight,
    image_layers,
    is_painted_on,
    likeliest_image,
    shape_of,
)

_KINDS = {
    "auto": "Complete masks",
    "scribbles": "Scribbles, with 1 as background",
    "part": "Only a part is labelled",
    "objects": "Each value is an object",
    "classes": "Each value is a class",
}


class LayerBox(QComboBox):
    def __init__(self, placeholder: str, tooltip: str) -> None:
        super().__init__()
        self.setPlaceholderText(placeholder)
        self.setToolTip(tooltip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self._layers: list[Any] = []

    @property
    def layer(self) -> Any | None:
        return self._layers[self.currentIndex()] if self.currentIndex() >= 0 else None

    def select(self, layer: Any | None) -> None:
        self.setCurrentIndex(self._position(layer))

    def offer(self, layers: Sequence[Any], chosen: Any | None) -> None:
        """Replace the choices, without the signal that means the user chose."""
        self.blockSignals(True)
        self._layers = list(layers)
        self.clear()
        self.addItems([layer.name for layer in layers])
        self.select(chosen)
        self.blockSignals(False)

    def _position(self, layer: Any | None) -> int:
        identities = [each.unique_id for each in self._layers]
        return (
            identities.index(layer.unique_id)
            if layer is not None and layer.unique_id in identities
            else -1
        )


class ReferenceRow(QWidget):
    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self.image = LayerBox("image", "The image that you labelled.")
        self.labels = LayerBox(
            "labels", "Its labels: one value for each class. In a stack, painted planes count."
        )
        self.remove_button = QPushButton("\N{MULTIPLICATION SIGN}")
        self.remove_button.setToolTip("Remove this reference.")
        self.remove_button.setFixedWidth(26)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.image, 1)
        layout.addWidget(self.labels, 1)
        layout.addWidget(self.remove_button)
        self._labels_were_chosen = self._image_was_chosen = self._image_is_settled = False
        self.image.currentIndexChanged.connect(self._on_image_chosen)
        self.labels.currentIndexChanged.connect(self._on_labels_chosen)

    def refresh(self, suggestion: Any | None) -> None:
        """Follow the layer list. `suggestion` replaces labels that are gone, or that were only a guess."""
        labels_before, image_before = self.labels.layer, self.image.layer
        self.labels.offer(label_sources(self._viewer), labels_before)
        self.image.offer(image_layers(self._viewer), image_before)
        if self.labels.layer is None or (suggestion is not None and not self._labels_were_chosen):
            self.labels.offer(label_sources(self._viewer), suggestion)
            self._labels_were_chosen = False
        if (labels := self.labels.layer) is None:
            return
        if labels_before is None or labels_before.unique_id != labels.unique_id:
            self._guess_image()
        elif image_before is not None and self.image.layer is None:
            self._image_is_settled = (
                True  # Labels that lost their image must not pass to another unasked.
            )
        elif not self._image_is_settled and (
            self.image.layer is None or self._has_likelier_image()
        ):
            self._guess_image()

    def follow_first_stroke(self) -> None:
        if (
            not self._image_was_chosen
            and (image := image_in_sight(self.labels.layer, self._viewer)) is not None
        ):
            self.image.offer(image_layers(self._viewer), image)
            self._image_is_settled = True

    def _has_likelier_image(self) -> bool:
        labels = self.labels.layer
        return evidence(labels, likeliest_image(labels, self._viewer)) > evidence(
            labels, self.image.layer
        )

    def _guess_image(self) -> None:
        if self.labels.layer is not None and not (
            self._image_was_chosen and self.image.layer is not None
        ):
            self.image.offer(
                image_layers(self._viewer), likeliest_image(self.labels.layer, self._viewer)
            )
            self._image_was_chosen = self._image_is_settled = False

    def _on_image_chosen(self) -> None:
        self._image_was_chosen = self._image_is_settled = True
        self.changed.emit()

    def _on_labels_chosen(self) -> None:
        self._labels_were_chosen = True
        self._guess_image()
        self.changed.emit()


class ReferenceRows(QWidget):
    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._painted: set[Any] = set()
        self.rows: list[ReferenceRow] = []
        self.add_button = QPushButton("Add another reference")
        self.add_button.setToolTip("A few varied references usually do better than one.")
        self.add_button.clicked.connect(self._add_row)
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.kind_box = QComboBox()
        self.kind_box.setToolTip(
            "What the labels are. A labelled part is the box around all that is painted."
        )
        for kind, title in _KINDS.items():
            self.kind_box.addItem(title, kind)
        self.kind_box.currentIndexChanged.connect(self.changed)
        self._layout.addWidget(self.kind_box)
        self._layout.addWidget(self.add_button)
        self._add_row()

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        return [(row.image.layer, row.labels.layer) for row in self.rows]

    def note_painted(self, labels: Any) -> None:
        """napari announces a stroke before it reaches the data, so the data cannot tell."""
        if labels.unique_id in self._painted:
            return
        self._painted.add(labels.unique_id)
        self.refresh()
        for row in self.rows:
            if row.labels.layer is not None and row.labels.layer.unique_id == labels.unique_id:
                row.follow_first_stroke()
        self.changed.emit()

    def refresh(self) -> None:
        """Suggest to a row without painted labels the topmost that the user made and no other row has."""
        for row in self.rows:
            used = {
                other.labels.layer.unique_id
                for other in self.rows
                if other is not row and other.labels.layer
            }
            free = [
                layer
                for layer in label_sources(self._viewer)
                if layer.unique_id not in used and RESULT_MARK not in layer.metadata
            ]
            current = row.labels.layer
            keeps = (
                is_painted_on(current)
                and current in self._viewer.layers
                and not self._is_empty(current)
            )
            painted = [layer for layer in free if not self._is_empty(layer)] if not keeps else []
            # An image may only look like a mask, so any real labels layer is the better guess.
            likeliest = sorted(free, key=lambda layer: (is_painted_on(layer), layer in painted))
            row.refresh(None if keeps or not free else likeliest[-1])
            row.remove_button.setVisible(len(self.rows) > 1)

    def what_is_missing(self) -> str | None:
        if not image_layers(self._viewer):
            return "Open an image, or try File > Open Sample > Few-shot segmentation."
        if all(layer is None for _, layer in self.pairs):
            return "Add a labels layer and paint the object, or open its mask."
        for image, labels in self.pairs:
            if image is None or labels is None:
                return "Choose an image and its labels for each reference."
            if not fits(labels, image):
                own = (
                    f"{labels.ndim} axes"
                    if isinstance(labels, Shapes)
                    else f"shape {shape_of(labels)}"
                )
                return f"'{labels.name}' has {own}, but '{image.name}' has {shape_of(image)}."
            if self._is_empty(labels):
                return f"Paint the object in '{labels.name}'."
        return None

    def is_ready(self, image: Any | None, labels: Any | None) -> bool:
        return image is not None and labels is not None and not self._is_empty(labels)

    def _is_empty(self, labels: Any) -> bool:
        if labels.unique_id not in self._painted and has_labels(labels):
            self._painted.add(labels.unique_id)
        return labels.unique_id not in self._painted

    def _add_row(self) -> None:
        row = ReferenceRow(self._viewer)
        row.changed.connect(self.changed)
        row.remove_button.clicked.connect(self._remove_row)
        self._layout.insertWidget(len(self.rows), row)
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
