"""Small pieces that the docks are made of."""

from collections.abc import Callable, Iterable
from pathlib import Path

from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QBoxLayout,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import Progress
from napari_fewshot.gui.jobs import QtJobs

ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"

_MIN_DOCK_WIDTH = 290
_STATUS_LINES = 2
_MILLISECONDS_BETWEEN_COUNTS = 1000


def plain_text(text: str = "") -> QLabel:
    """Make a label that never reads its text as HTML, as layer names and errors go there."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setText(text)
    return label


def button(text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
    """Make a button that leaves the keyboard with the canvas, where the shortcuts are."""
    made = QPushButton(text)
    made.setToolTip(tooltip)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: action())
    return made


def row(*parts: QWidget) -> QWidget:
    """Put widgets side by side."""
    box = QWidget()
    fill(QHBoxLayout(box), parts)
    return box


def column(*parts: QWidget) -> QWidget:
    """Put widgets one below the other."""
    box = QWidget()
    fill(QVBoxLayout(box), parts)
    return box


def fill(layout: QBoxLayout, parts: Iterable[QWidget]) -> None:
    """Add widgets to a layout, with no margin around them."""
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)


def folded(title: str, *parts: QWidget) -> QCollapsible:
    """Put widgets under a title that unfolds them."""
    box = QCollapsible(title)
    box.layout().setContentsMargins(0, 0, 0, 0)
    box.setDuration(0)
    for part in parts:
        box.addWidget(part)
    return box


def scrolling(content: QWidget) -> QScrollArea:
    """Put a widget where it can scroll, on a screen that is too small for it."""
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setMinimumWidth(_MIN_DOCK_WIDTH)
    return area


def was_undocked(widget: QWidget, event: QEvent) -> bool:
    """Tell that a widget's dock was closed. That calls no close(), but takes the widget out."""
    return bool(event.type() == QEvent.Type.ParentChange and widget.parent() is None)


def one_shot(parent: QWidget, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """Make a timer that acts once each time that it is started."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def ask_where_to_save(parent: QWidget, title: str, name: str, file_type: str) -> Path | None:
    """Ask for a file with the suffix of the suggested `name`. None if the user cancels."""
    suffix = Path(name).suffix
    answer, _ = QFileDialog.getSaveFileName(parent, title, name, f"{file_type} (*{suffix})")
    if not answer:
        return None
    if answer.lower().endswith(suffix):
        return Path(answer)
    path = Path(answer + suffix)
    if path.exists():  # The dialog has not asked about this name.
        raise FewshotError(f"{path} already exists. Pick it in the dialog to replace it.")
    return path


class JobStatus(QWidget):
    """A progress bar, and a line that says what is being done or what came of it."""

    def __init__(self, jobs: QtJobs, *, with_cancel: bool = False) -> None:
        super().__init__()
        self._queue = jobs.queue
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self.text = plain_text()
        self._latest = Progress("")
        # Without a graphics card, any change here has the whole window drawn again.
        self._soon = one_shot(self, _MILLISECONDS_BETWEEN_COUNTS, self._show_latest)
        self._while_busy = self._bar
        if with_cancel:
            cancel_button = button("Cancel", "Keep what is done.", jobs.queue.cancel)
            self._while_busy = row(self._bar, cancel_button)
        fill(QVBoxLayout(self), [self._while_busy, self.text])
        self.layout().addStretch()
        # Room for most messages, so that the buttons above do not move from under the mouse.
        text_height = _STATUS_LINES * self.text.fontMetrics().lineSpacing()
        self.setMinimumHeight(self._while_busy.sizeHint().height() + text_height)
        jobs.progressed.connect(self._on_progress)
        jobs.said.connect(self._on_said)
        jobs.busy_changed.connect(self._on_busy_changed)
        self._on_busy_changed()

    def _on_busy_changed(self) -> None:
        self._while_busy.setVisible(self._queue.is_busy)

    def _on_said(self, message: str) -> None:
        self._soon.stop()
        self._latest = Progress("")
        self.text.setText(message)

    def _on_progress(self, progress: Progress) -> None:
        is_new_task = progress.task != self._latest.task
        self._latest = progress
        if is_new_task:
            self._show_latest()
        elif not self._soon.isActive():
            self._soon.start()

    def _show_latest(self) -> None:
        progress = self._latest
        count = f": {progress.done} of {progress.total}" if progress.total else ELLIPSIS
        self.text.setText(progress.task + count)
        self._bar.setRange(0, max(progress.total, 1))
        self._bar.setValue(progress.done)
