"""A live plot of a method's training, with the time left and a way to stop early."""

from time import monotonic

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_fewshot.core.progress import Progress

# Legible on the dark and the light theme, and to colour-blind eyes.
_COLOURS = ("#e08a00", "#2f9bdb", "#c46aa0")
_ROW_HEIGHT = 34
_CAPTION_WIDTH = 90
_MARGIN = 4
_TIMED_STEPS = 5
_MAX_SECONDS_SHOWN = 90


class Curves(QWidget):
    """One row for each figure, each on its own scale."""

    def __init__(self) -> None:
        super().__init__()
        self.series: dict[str, list[float]] = {}
        self.steps = 1
        self.setToolTip(
            "score: IoU on augmented references that are not trained on. "
            "The loss rises with each view."
        )

    def paintEvent(self, _event: QPaintEvent) -> None:
        """Draw the curves."""
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for row, (name, values) in enumerate(self.series.items()):
            painter.setPen(QPen(QColor(_COLOURS[row % len(_COLOURS)]), 2))
            caption = QRectF(0, row * _ROW_HEIGHT, _CAPTION_WIDTH, _ROW_HEIGHT)
            painter.drawText(caption, Qt.AlignmentFlag.AlignVCenter, f"{name} {values[-1]:.3g}")
            low = min(values)
            span = max(values) - low or 1
            step_width = (self.width() - _CAPTION_WIDTH - 2) / self.steps
            points = []
            for step, value in enumerate(values):
                height = (value - low) / span * (_ROW_HEIGHT - 2 * _MARGIN)
                x = _CAPTION_WIDTH + step * step_width
                points.append(QPointF(x, caption.bottom() - _MARGIN - height))
            painter.drawPolyline(QPolygonF(points))
        painter.end()


class TrainingPlot(QWidget):
    """The curves, the time left, and the button to stop early."""

    def __init__(self) -> None:
        super().__init__()
        self.curves = Curves()
        self.time_left = QLabel()
        self.stop_button = QPushButton("Stop and keep")
        self.stop_button.setToolTip("Stop adapting, and segment with what has been learned so far.")
        self._times: list[float] = []
        row = QHBoxLayout()
        row.addWidget(self.time_left, 1)
        row.addWidget(self.stop_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.curves)
        layout.addLayout(row)
        self.reset()

    def reset(self) -> None:
        """Clear and hide the plot."""
        self.curves.series = {}
        self._times = []
        self.hide()

    def add(self, progress: Progress) -> None:
        """Add one step's figures."""
        for name, value in progress.figures.items():
            self.curves.series.setdefault(name, []).append(value)
        self.curves.steps = max(progress.total - 1, 1)
        self.curves.setFixedHeight(_ROW_HEIGHT * len(self.curves.series))
        self.curves.update()
        # Steps slow down as views are added, so only the last few count.
        self._times = [*self._times, monotonic()][-_TIMED_STEPS:]
        if len(self._times) > 1:
            seconds_a_step = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
            seconds = seconds_a_step * (progress.total - progress.done)
            is_long = seconds > _MAX_SECONDS_SHOWN
            left = f"{seconds / 60:.0f} min" if is_long else f"{seconds:.0f} s"
            self.time_left.setText(f"{left} left")
        self.stop_button.show()
        self.show()

    def finish(self) -> None:
        """Leave only the curves."""
        self.time_left.clear()
        self.stop_button.hide()
