"""The list of planes and blocks with their states, the most doubtful first."""

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTreeView

from napari_fewshot.gui.parts import one_shot
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.session.review import ReviewItem

_HEADINGS = ("Image", "State", "Doubt")
_STATE_WIDTH = 76
_DOUBT_WIDTH = 52
_MIN_HEIGHT = 110
# A run changes the order with every plane, and sorting that often would slow it down.
_MILLISECONDS_DURING_A_RUN = 2000
_MILLISECONDS_AFTER_A_STROKE = 300
_DISPLAY = Qt.ItemDataRole.DisplayRole


class _Model(QAbstractTableModel):
    """The review list, for Qt."""

    def __init__(self) -> None:
        super().__init__()
        self.items: list[ReviewItem] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        """Count the items. None has any under it."""
        return 0 if parent is not None and parent.isValid() else len(self.items)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        """Count the columns."""
        return len(_HEADINGS)

    def headerData(self, section: int, _side: Qt.Orientation, role: int = _DISPLAY) -> str | None:
        """Return a column's heading."""
        return _HEADINGS[section] if role == _DISPLAY else None

    def data(self, index: QModelIndex, role: int = _DISPLAY) -> str | None:
        """Return a cell's text."""
        if role != _DISPLAY:
            return None
        item = self.items[index.row()]
        title = f"\N{BLACK STAR} {item.title}" if item.is_suggested else item.title
        doubt = "" if item.doubt is None else f"{item.doubt:.0%}"
        cells = [title, item.state, doubt]
        return str(cells[index.column()])


class ReviewTable(QTreeView):
    """The review list. A click on a row shows its plane or block."""

    refreshed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._model = _Model()
        self.setModel(self._model)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(_MIN_HEIGHT)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setColumnWidth(1, _STATE_WIDTH)
        self.setColumnWidth(2, _DOUBT_WIDTH)
        self._soon = one_shot(self, 0, self.refresh)
        self.pressed.connect(self._on_pressed)
        workspace.labels_changed.connect(self._refresh_soon)
        workspace.jobs.busy_changed.connect(self.refresh)
        workspace.state_changed.connect(self.refresh)
        workspace.moved.connect(self._follow_view)
        self.refresh()

    @property
    def items(self) -> list[ReviewItem]:
        """The rows, as they are shown."""
        return self._model.items

    def refresh(self) -> None:
        """Show the session's present order."""
        scrolled = self.verticalScrollBar().value()
        self._model.beginResetModel()
        self._model.items = self._workspace.session.order
        self._model.endResetModel()
        self._follow_view()
        self.verticalScrollBar().setValue(scrolled)
        self.refreshed.emit()

    def _refresh_soon(self) -> None:
        if self._workspace.session.jobs.is_busy:
            if not self._soon.isActive():
                self._soon.start(_MILLISECONDS_DURING_A_RUN)
        else:  # Each dab puts it off, so that it waits for the end of a stroke.
            self._soon.start(_MILLISECONDS_AFTER_A_STROKE)

    def _follow_view(self) -> None:
        in_view = self._workspace.session.in_view
        for row, item in enumerate(self.items):
            if item.region == in_view:
                self.setCurrentIndex(self._model.index(row, 0))
                return

    def _on_pressed(self, index: QModelIndex) -> None:
        self._workspace.session.move_to(self.items[index.row()].region)
