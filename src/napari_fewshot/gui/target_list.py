"""Choosing the images to segment."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_fewshot.gui.layers import image_layers


class TargetList(QListWidget):
    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Any] = []
        self._users_choice: dict[Any, bool] = {}
        self.setToolTip("Each ticked image gets a new labels layer. Select several to tick them together.")
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(60)
        self.setMaximumHeight(150)
        self.itemChanged.connect(self._on_ticked)

    @property
    def chosen(self) -> list[Any]:
        return [layer for row, layer in enumerate(self._layers) if _is_ticked(self.item(row))]

    def refresh(self, references: Sequence[Any]) -> None:
        """Until the user decides, tick all that is left to segment: other images, and a reference's other planes."""
        done = {layer.unique_id for layer in references if layer is not None and layer.ndim == 2}
        self.blockSignals(True)
        self._layers = image_layers(self._viewer)
        while self.count() > len(self._layers):
            self.takeItem(self.count() - 1)
        self.addItems([""] * (len(self._layers) - self.count()))
        for row, layer in enumerate(self._layers):
            self.item(row).setText(layer.name)
            _tick(self.item(row), self._users_choice.get(layer.unique_id, layer.unique_id not in done))
        self.blockSignals(False)

    def _on_ticked(self, item: QListWidgetItem) -> None:
        for each in self.selectedItems() if item.isSelected() else [item]:
            self._users_choice[self._layers[self.row(each)].unique_id] = _is_ticked(item)
        self.changed.emit()


def _is_ticked(item: QListWidgetItem) -> bool:
    return bool(item.checkState() == Qt.CheckState.Checked)


def _tick(item: QListWidgetItem, ticked: bool) -> None:
    item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
