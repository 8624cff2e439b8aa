"""Ask the user before napari quits with work that could not be saved."""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.session.session import Session

_Button = QMessageBox.StandardButton


class QuitGuard(QObject):
    """Watches napari's window for the request to close."""

    def __init__(self, window: QWidget, session: Session) -> None:
        super().__init__(window)
        self._session = session
        window.installEventFilter(self)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        """Stop the window from closing, if the user chooses to stay."""
        if event.type() != QEvent.Type.Close or self._may_close(window):
            return False
        event.ignore()
        return True

    def _may_close(self, window: QWidget) -> bool:
        while project := self._session.project:
            try:
                project.autosave.flush()
            except FewshotError as error:
                answer = _ask(window, str(error))
                if answer != _Button.Retry:
                    return bool(answer == _Button.Discard)
            else:
                break
        return True


def _ask(window: QWidget, problem: str) -> QMessageBox.StandardButton:
    text = f"{problem}\n\nFree some disk space and retry, or your last changes will be lost."
    buttons = _Button.Retry | _Button.Discard | _Button.Cancel
    box = QMessageBox(QMessageBox.Icon.Warning, "Unsaved work", text, buttons, window)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(_Button.Retry)
    box.exec()
    return box.standardButton(box.clickedButton())
