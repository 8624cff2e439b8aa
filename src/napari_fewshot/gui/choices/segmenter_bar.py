"""Save the session's segmenter, use it again, or load another."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QVBoxLayout, QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.parts import ELLIPSIS, ask_where_to_save, button, fill, row
from napari_fewshot.gui.workspace import Workspace


class SegmenterBar(QWidget):
    """Two buttons, and the box that keeps runs from learning again."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._session = workspace.session
        self.reuse = QCheckBox()
        self.reuse.setToolTip("Run segments with it, and does not learn from the references again.")
        self.save_button = button(
            f"Save segmenter{ELLIPSIS}",
            "Keep what the last run learned, for another day or for the command line.",
            self._save,
        )
        self.load_button = button(
            f"Load{ELLIPSIS}", "Open a saved segmenter. It needs no references.", self._load
        )
        fill(QVBoxLayout(self), [row(self.save_button, self.load_button), self.reuse])
        self.reuse.toggled.connect(self._set_reuse)
        workspace.state_changed.connect(self._update)
        workspace.jobs.busy_changed.connect(self._update)
        self._update()

    def _update(self) -> None:
        session = self._session
        if session.segmenter:
            which = "loaded" if session.is_segmenter_loaded else "last"
            self.reuse.setText(f"Use the {which} segmenter ({session.segmenter.method})")
        self.reuse.setChecked(session.reuses_segmenter)
        self.reuse.setVisible(session.segmenter is not None)
        self.save_button.setEnabled(session.segmenter is not None)
        self.load_button.setEnabled(not session.jobs.is_busy)

    def _set_reuse(self, reuses: bool) -> None:
        self._session.reuses_segmenter = reuses
        self.changed.emit()

    def _save(self) -> None:
        try:
            path = ask_where_to_save(self, "Save the segmenter", "segmenter.fewshot", "Segmenters")
            segmenter = self._session.adjusted_segmenter()
            if path and segmenter:
                segmenter.save(path)
                self._session.jobs.said.emit(f"Saved {path.name}.")
        except FewshotError as error:
            self._session.jobs.said.emit(str(error))

    def _load(self) -> None:
        name, _ = QFileDialog.getOpenFileName(
            self, "Load a segmenter", "", "Segmenters (*.fewshot)"
        )
        if name:
            self._session.load_segmenter(Path(name))
