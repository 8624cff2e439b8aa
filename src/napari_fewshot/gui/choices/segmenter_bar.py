"""The segmenter that the last run learned or that was loaded: use it again, save it, load another."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QGridLayout, QPushButton, QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.loop import Loop
from napari_fewshot.segmenter import Segmenter

_SUFFIX = ".fewshot"
_FILTER = f"Segmenters (*{_SUFFIX})"


class SegmenterBar(QWidget):
    load_requested = Signal(object)
    said = Signal(str)

    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop
        self.segmenter: Segmenter | None = None
        self.reuse = QCheckBox()
        self.reuse.setToolTip("Run segments with it, and does not learn from the references again.")
        self.save_button = QPushButton("Save segmenter\N{HORIZONTAL ELLIPSIS}")
        self.save_button.setToolTip(
            "Keep what the last run learned, for another day or for the command line."
        )
        self.load_button = QPushButton("Load\N{HORIZONTAL ELLIPSIS}")
        self.load_button.setToolTip("Open a saved segmenter. It needs no references.")
        self.reuse.hide()
        self.save_button.setEnabled(False)
        self.save_button.clicked.connect(self._save)
        self.load_button.clicked.connect(self._load)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.save_button, 0, 0)
        layout.addWidget(self.load_button, 0, 1)
        layout.addWidget(self.reuse, 1, 0, 1, 2)

    @property
    def as_adjusted(self) -> Segmenter | None:
        """With the threshold and the class names that are set now."""
        loop = self._loop
        return self.segmenter and self.segmenter.adjusted(
            threshold=loop.threshold, class_names=loop.class_names
        )

    def hold(self, segmenter: Segmenter, *, was_loaded: bool) -> None:
        """While one is in use, runs learn no other."""
        if was_loaded or not self.reuse.isChecked():
            self.segmenter = segmenter
            self.reuse.setText(
                f"Use the {'loaded' if was_loaded else 'last'} segmenter ({segmenter.method})"
            )
            self.reuse.setChecked(was_loaded)
            self.reuse.show()
            self.save_button.setEnabled(True)

    def _save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(
            self, "Save the segmenter", f"segmenter{_SUFFIX}", _FILTER
        )
        if not name or (segmenter := self.as_adjusted) is None:
            return
        path = Path(name if name.endswith(_SUFFIX) else name + _SUFFIX)
        try:
            if path != Path(name) and path.exists():  # The dialog has not asked about this name.
                raise FewshotError(f"{path} already exists. Pick it in the dialog to replace it.")
            segmenter.save(path)
        except FewshotError as error:
            self.said.emit(str(error))
        else:
            self.said.emit(f"Saved {path.name}.")

    def _load(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Load a segmenter", "", _FILTER)
        if name:
            self.load_requested.emit(Path(name))
