"""Small pieces that the dock widgets are made of."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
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

from napari_fewshot.core.progress import Progress
from napari_fewshot.gui.job_queue import JobQueue


def plain_text() -> QLabel:
    """Layer names and errors go here, so it must not read them as HTML."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


def button(text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
    """It leaves the keyboard with the canvas, where the shortcuts are."""
    made = QPushButton(text)
    made.setToolTip(tooltip)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: action())
    return made


def row(*parts: QWidget) -> QWidget:
    return _box(QHBoxLayout, parts)


def column(*parts: QWidget) -> QWidget:
    return _box(QVBoxLayout, parts)


def _box(kind: Any, parts: tuple[QWidget, ...]) -> QWidget:
    layout = kind(box := QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
    return box


def folded(title: str, *parts: QWidget) -> QCollapsible:
    box = QCollapsible(title)
    box.layout().setContentsMargins(0, 0, 0, 0)
    box.setDuration(0)
    for part in parts:
        box.addWidget(part)
    return box


def was_undocked(widget: QWidget, event: QEvent) -> bool:
    """Closing a dock calls no close(); it only takes its widget out."""
    return bool(event.type() == QEvent.Type.ParentChange and widget.parent() is None)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setMinimumWidth(290)
    return area


def one_shot(parent: QWidget, milliseconds: int, action: Callable[[], object]) -> QTimer:
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


class JobStatus(QWidget):
    """Without a graphics card, any change here has the whole window drawn again. So it counts once a second."""

    def __init__(self, jobs: JobQueue, *, with_cancel: bool = False) -> None:
        super().__init__()
        self._jobs, self._bar, self.text = jobs, QProgressBar(), plain_text()
        self._bar.setTextVisible(False)
        self._latest = Progress("")
        self._soon = one_shot(self, 1000, self._show_latest)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        self._busy = (
            row(self._bar, button("Cancel", "Keep what is done.", jobs.cancel))
            if with_cancel
            else self._bar
        )
        layout.addWidget(self._busy)
        layout.addWidget(self.text)
        jobs.progressed.connect(self._on_progress)
        jobs.said.connect(self._on_said)
        jobs.busy_changed.connect(self._on_busy_changed)
        self._on_busy_changed()

    def _on_busy_changed(self) -> None:
        self._busy.setVisible(self._jobs.is_busy)

    def _on_said(self, message: str) -> None:
        self._soon.stop()
        self._latest = Progress("")
        self.text.setText(message)

    def _on_progress(self, progress: Progress) -> None:
        before, self._latest = self._latest, progress
        if progress.task != before.task:
            self._show_latest()
        elif not self._soon.isActive():
            self._soon.start()

    def _show_latest(self) -> None:
        task, done, total = self._latest.task, self._latest.done, self._latest.total
        self.text.setText(
            f"{task}: {done} of {total}" if total else f"{task}\N{HORIZONTAL ELLIPSIS}"
        )
        self._bar.setRange(0, max(total, 1))
        self._bar.setValue(done)
