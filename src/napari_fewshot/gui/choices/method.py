"""Choose the method and its settings."""

from collections.abc import Mapping

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QVBoxLayout, QWidget

from napari_fewshot.gui.choices.settings_form import SettingsForm
from napari_fewshot.gui.parts import fill, folded
from napari_fewshot.methods import METHODS


class MethodChoice(QWidget):
    """A list of the methods, and under it the chosen one's settings."""

    changed = Signal()

    def __init__(self, *tools: QWidget) -> None:
        """`tools` are shown with the settings."""
        super().__init__()
        self.box = QComboBox()
        self.box.setToolTip("How to learn from the references.")
        for name, method in METHODS.items():
            self.box.addItem(method.title, name)
        self.forms = {name: SettingsForm(method.settings) for name, method in METHODS.items()}
        self.show_points = QCheckBox("Show matched points")
        self.show_points.setToolTip(
            "Add a points layer: white for the matches, red for those that prompt SAM."
        )
        forms = [form.container.native for form in self.forms.values()]
        fill(QVBoxLayout(self), [self.box, folded("Settings", self.show_points, *tools, *forms)])
        self.box.currentIndexChanged.connect(self._on_chosen)
        self.show_points.toggled.connect(self._on_edited)
        for form in self.forms.values():
            form.container.changed.connect(self._on_edited)
        self._on_chosen()

    @property
    def name(self) -> str:
        """The chosen method."""
        return str(self.box.currentData())

    @property
    def options(self) -> dict[str, object]:
        """The settings that the user has changed."""
        return self.forms[self.name].options

    def choose(self, name: str, options: Mapping[str, object] | None = None) -> None:
        """Show a method and, if they are given, its options."""
        if name in self.forms:
            self.box.setCurrentIndex(self.box.findData(name))
            if options is not None:
                self.forms[name].restore(options)

    def set_option(self, name: str, text: str) -> None:
        """Type a value into one of the chosen method's settings."""
        self.forms[self.name].fields[name].value = text

    def set_fixed(self, is_fixed: bool) -> None:
        """Grey out the choices, while a finished segmenter is in use."""
        self.box.setEnabled(not is_fixed)
        for form in self.forms.values():
            form.container.enabled = not is_fixed

    def _on_chosen(self) -> None:
        for name, form in self.forms.items():
            form.container.native.setVisible(name == self.name)
        self.show_points.setVisible(METHODS[self.name].has_points)
        self.changed.emit()

    def _on_edited(self) -> None:
        self.changed.emit()
