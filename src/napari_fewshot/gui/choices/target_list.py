"""Choosing the images to segment."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_fewshot.gui.layers import channel_groups


class TargetList(QListWidget):
    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Any] = []
        self._users_choice: dict[Any, bool] = {}
        self.setToolTip(
            "Each ticked image gets a labels layer. Select several to tick them together."
        )
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(60)
        self.setMaximumHeight(150)
        self.itemChanged.connect(self._on_ticked)

    @property
    def chosen(self) -> list[Any]:
        return [layer for row, layer in enumerate(self._layers) if _is_ticked(self.item(row))]

    def refresh(self, finished: Sequence[Any]) -> None:
        """Until the user decides, tick all but the `finished` layers."""
        done = {layer.unique_id for layer in finished}
        self.blockSignals(True)
        groups = channel_groups(self._viewer)
        self._layers = [group[0] for group in groups]
        while self.count() > len(self._layers):
            self.takeItem(self.count() - 1)
        self.addItems([""] * (len(self._layers) - self.count()))
        for row, (layer, *channels) in enumerate(groups):
            self.item(row).setText(
                f"{layer.name} ({len(channels) + 1} channels)" if channels else layer.name
            )
            _tick(
                self.item(row), self._users_choice.get(layer.unique_id, layer.unique_id not in done)
            )
        self.blockSignals(False)

    def _on_ticked(self, item: QListWidgetItem) -> None:
        for each in self.selectedItems() if item.isSelected() else [item]:
            self._users_choice[self._layers[self.row(each)].unique_id] = _is_ticked(item)
        self.changed.emit()


def _is_ticked(item: QListWidgetItem) -> bool:
    return bool(item.checkState() == Qt.CheckState.Checked)


def _tick(item: QListWidgetItem, ticked: bool) -> None:
    item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
