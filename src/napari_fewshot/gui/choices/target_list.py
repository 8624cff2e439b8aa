"""Choose the images to segment."""

from collections.abc import Sequence
from uuid import UUID

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_fewshot.gui.layers import channel_groups

_HEIGHTS = (60, 150)


class TargetList(QListWidget):
    """The viewer's images, each with a tick."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Image] = []
        self._users_choice: dict[UUID, bool] = {}
        self.setToolTip("Each ticked image gets a labels layer. Select several to tick them all.")
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(min(_HEIGHTS))
        self.setMaximumHeight(max(_HEIGHTS))
        self.itemChanged.connect(self._on_ticked)

    @property
    def chosen(self) -> list[Image]:
        """The ticked images."""
        return [layer for row, layer in enumerate(self._layers) if _is_ticked(self.item(row))]

    def refresh(self, finished: Sequence[Layer]) -> None:
        """Follow the layer list. Until the user decides, all but the `finished` are ticked."""
        done = {layer.unique_id for layer in finished}
        groups = channel_groups(self._viewer)
        self._layers = [group[0] for group in groups]
        self.blockSignals(True)
        while self.count() > len(groups):
            self.takeItem(self.count() - 1)
        self.addItems([""] * (len(groups) - self.count()))
        for row, group in enumerate(groups):
            layer = group[0]
            item = self.item(row)
            item.setText(f"{layer.name} ({len(group)} channels)" if len(group) > 1 else layer.name)
            is_ticked = self._users_choice.get(layer.unique_id, layer.unique_id not in done)
            item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.blockSignals(False)

    def _on_ticked(self, item: QListWidgetItem) -> None:
        for ticked in self.selectedItems() if item.isSelected() else [item]:
            self._users_choice[self._layers[self.row(ticked)].unique_id] = _is_ticked(item)
        self.changed.emit()


def _is_ticked(item: QListWidgetItem) -> bool:
    return bool(item.checkState() == Qt.CheckState.Checked)
