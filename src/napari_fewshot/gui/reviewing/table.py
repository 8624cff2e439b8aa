"""The list of planes with their states, the most doubtful first."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTreeView

from napari_fewshot.annotation.review import is_open
from napari_fewshot.annotation.sheet import Place
from napari_fewshot.gui.loop import Loop
from napari_fewshot.gui.parts import one_shot

_HEADINGS = ("Image", "State", "Doubt")


class _Model(QAbstractTableModel):
    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop
        self.places: list[Place] = []

    def rowCount(self, parent: Any = None) -> int:  # noqa: N802
        return 0 if parent is not None and parent.isValid() else len(self.places)

    def columnCount(self, _parent: Any = None) -> int:  # noqa: N802
        return len(_HEADINGS)

    def headerData(  # noqa: N802
        self, section: int, _orientation: Any, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        return _HEADINGS[section] if role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        place = self.places[index.row()]
        if role != Qt.ItemDataRole.DisplayRole or place.plane >= len(place.sheet):
            return None
        star = "\N{BLACK STAR} " if place in self._loop.suggested and is_open(place) else ""
        doubt = place.record.doubt if is_open(place) else None
        return (star + place.title, place.record.state, "" if doubt is None else f"{doubt:.0%}")[
            index.column()
        ]


class ReviewTable(QTreeView):
    refreshed = Signal()

    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop, self._model = loop, _Model(loop)
        self.setModel(self._model)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(110)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setColumnWidth(1, 76)
        self.setColumnWidth(2, 52)
        # A run changes the order with every plane, and sorting that often would slow it down.
        self._soon = one_shot(self, 0, self.refresh)
        self.pressed.connect(self._on_pressed)
        loop.workspace.changed.connect(self._refresh_soon)
        loop.jobs.busy_changed.connect(self.refresh)
        loop.advised.connect(self.refresh)
        loop.workspace.moved.connect(self._follow_view)
        self.refresh()

    @property
    def places(self) -> list[Place]:
        return self._model.places

    def refresh(self) -> None:
        scrolled = self.verticalScrollBar().value()
        self._model.beginResetModel()
        self._model.places = self._loop.order
        self._model.endResetModel()
        self._follow_view()
        self.verticalScrollBar().setValue(scrolled)
        self.refreshed.emit()

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start(2000 if self._loop.jobs.is_busy else 100)

    def _follow_view(self) -> None:
        if (place := self._loop.workspace.place) in self.places:
            self.setCurrentIndex(self._model.index(self.places.index(place), 0))

    def _on_pressed(self, index: Any) -> None:
        self._loop.go_to(self.places[index.row()])
