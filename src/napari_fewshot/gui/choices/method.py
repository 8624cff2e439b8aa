"""Choosing the method and its settings."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QVBoxLayout, QWidget

from napari_fewshot.gui.choices.settings_form import SettingsForm
from napari_fewshot.gui.parts import folded
from napari_fewshot.methods import DEFAULT_METHOD, METHODS
from napari_fewshot.methods.settings import Settings


class MethodChoice(QWidget):
    changed = Signal()

    def __init__(self) -> None:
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
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.box)
        layout.addWidget(
            folded(
                "Settings",
                self.show_points,
                *(form.container.native for form in self.forms.values()),
            )
        )
        self.choose(DEFAULT_METHOD)
        self.box.currentIndexChanged.connect(self._on_chosen)
        self._on_chosen()

    @property
    def name(self) -> str:
        return str(self.box.currentData())

    @property
    def options(self) -> dict[str, Any]:
        return self.forms[self.name].options

    @property
    def machine(self) -> dict[str, Any]:
        """The options that describe this machine."""
        return {name: value for name, value in self.options.items() if name in Settings.LOCATIONS}

    def choose(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        if name in self.forms:
            self.box.setCurrentIndex(self.box.findData(name))
            if options is not None:
                self.forms[name].restore(options)

    def set_fixed(self, is_fixed: bool) -> None:
        self.box.setEnabled(not is_fixed)
        for form in self.forms.values():
            form.container.enabled = not is_fixed

    def _on_chosen(self) -> None:
        for name, form in self.forms.items():
            form.container.native.setVisible(name == self.name)
        self.show_points.setVisible(METHODS[self.name].has_points)
        self.changed.emit()
