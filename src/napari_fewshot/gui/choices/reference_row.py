"""Choose one reference: an image layer, and the layer with its labels."""

from collections.abc import Sequence
from typing import Literal

from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QWidget

from napari_fewshot.gui.choices.label_sources import label_sources
from napari_fewshot.gui.layers import (
    evidence,
    image_in_sight,
    image_layers,
    is_same,
    likeliest_image,
)

_MIN_LETTERS = 6
_BUTTON_WIDTH = 26


class LayerBox(QComboBox):
    """A list of layers that keeps its choice when they are renamed or moved."""

    def __init__(self, placeholder: str, tooltip: str) -> None:
        super().__init__()
        self.setPlaceholderText(placeholder)
        self.setToolTip(tooltip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(_MIN_LETTERS)
        self._layers: list[Layer] = []

    @property
    def layer(self) -> Layer | None:
        """The chosen layer."""
        return self._layers[self.currentIndex()] if self.currentIndex() >= 0 else None

    def select(self, layer: Layer | None) -> None:
        """Choose a layer, as the user would."""
        rows = (row for row, offered in enumerate(self._layers) if is_same(offered, layer))
        self.setCurrentIndex(next(rows, -1))

    def offer(self, layers: Sequence[Layer], chosen: Layer | None) -> None:
        """Replace the choices, without the signal that means the user chose."""
        self.blockSignals(True)
        self._layers = list(layers)
        self.clear()
        self.addItems([layer.name for layer in layers])
        self.select(chosen)
        self.blockSignals(False)


class ReferenceRow(QWidget):
    """Two lists, for an image and its labels. It guesses both layers, until the user chooses."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.image = LayerBox("image", "The image that you labelled.")
        self.labels = LayerBox(
            "labels", "Its labels: one value for each class. In a stack, painted planes count."
        )
        self.remove_button = QPushButton("\N{MULTIPLICATION SIGN}")
        self.remove_button.setToolTip("Remove this reference.")
        self.remove_button.setFixedWidth(_BUTTON_WIDTH)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.image, 1)
        layout.addWidget(self.labels, 1)
        layout.addWidget(self.remove_button)
        self._labels_are_chosen = False
        self._image_is: Literal["guessed", "settled", "chosen"] = "guessed"
        """A guess gives way to a better one, and a settled image only to other labels."""
        self.image.currentIndexChanged.connect(self._on_image_chosen)
        self.labels.currentIndexChanged.connect(self._on_labels_chosen)

    def refresh(self, suggestion: Layer | None) -> None:
        """Follow the layer list. `suggestion` replaces labels that are gone, or only a guess."""
        labels_before = self.labels.layer
        image_before = self.image.layer
        self.labels.offer(label_sources(self._viewer), labels_before)
        self.image.offer(image_layers(self._viewer), image_before)
        if self.labels.layer is None or (suggestion is not None and not self._labels_are_chosen):
            self.labels.offer(label_sources(self._viewer), suggestion)
            self._labels_are_chosen = False
        if self.labels.layer is None:
            return
        has_lost_image = image_before is not None and self.image.layer is None
        if not is_same(labels_before, self.labels.layer):
            self._guess_image()
        elif has_lost_image:  # Its labels must not pass to another image unasked.
            self._image_is = "settled"
        elif self._image_is == "guessed" and self._has_likelier_image():
            self._guess_image()

    def restore(self, image: Layer, labels: Layer) -> None:
        """Show an earlier choice."""
        self.labels.offer(label_sources(self._viewer), labels)
        self.image.offer(image_layers(self._viewer), image)
        self._labels_are_chosen = True
        self._image_is = "chosen"

    def follow_first_stroke(self) -> None:
        """Take the image that the user saw as they began to paint."""
        image = image_in_sight(self.labels.layer, self._viewer)
        if image is not None and self._image_is != "chosen":
            self.image.offer(image_layers(self._viewer), image)
            self._image_is = "settled"

    def _has_likelier_image(self) -> bool:
        labels = self.labels.layer
        if self.image.layer is None:
            return True
        likeliest = likeliest_image(labels, self._viewer)
        return evidence(labels, likeliest) > evidence(labels, self.image.layer)

    def _guess_image(self) -> None:
        is_chosen = self._image_is == "chosen" and self.image.layer is not None
        if self.labels.layer is not None and not is_chosen:
            guess = likeliest_image(self.labels.layer, self._viewer)
            self.image.offer(image_layers(self._viewer), guess)
            self._image_is = "guessed"

    def _on_image_chosen(self) -> None:
        self._image_is = "chosen"
        self.changed.emit()

    def _on_labels_chosen(self) -> None:
        self._labels_are_chosen = True
        self._guess_image()
        self.changed.emit()
