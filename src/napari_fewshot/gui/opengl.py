"""Keep napari from crashing after layers are removed."""

from napari import Viewer
from napari.utils.events import Event
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QOpenGLWidget, QWidget


class ContextGuard(QObject):
    """Makes the canvas's OpenGL context current whenever a layer is about to go.

    napari 0.10 frees a layer's buffers in whichever context is current. If that is not the
    canvas's, the next layer that is drawn can crash the program.
    """

    def __init__(self, viewer: Viewer, window: QWidget) -> None:
        super().__init__(window)
        viewer.layers.events.removing.connect(self._make_current)

    def _make_current(self, _event: Event) -> None:
        for canvas in self.parent().findChildren(QOpenGLWidget):
            if type(canvas).__module__.startswith("vispy"):
                canvas.makeCurrent()
