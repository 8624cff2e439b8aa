"""A form made from a method's settings."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit

from napari_fewshot.methods.settings import Settings

_FROM_PRESET = "from the preset"


class SettingsForm:
    """Numbers stay text here, so that an empty field means the default, and the settings class checks the rest."""

    def __init__(self, settings: type[Settings]) -> None:
        self.fields = {name: _make_field(settings, name) for name in settings.model_fields}
        self._untouched = {name: field.value for name, field in self.fields.items()}
        self.container = Container(widgets=list(self.fields.values()))
        self.container.margins = (0, 0, 0, 0)

    @property
    def options(self) -> dict[str, Any]:
        """What the user changed."""
        values = {name: field.value for name, field in self.fields.items()}
        values = {
            name: value.strip() if isinstance(value, str) else value
            for name, value in values.items()
        }
        return {name: value for name, value in values.items() if value != self._untouched[name]}

    def restore(self, options: Mapping[str, Any]) -> None:
        """Show saved options. Those of this machine stay as they are."""
        for name, field in self.fields.items():
            if name not in Settings.LOCATIONS:
                field.value = options.get(name, self._untouched[name])


def _make_field(settings: type[Settings], name: str) -> Any:
    declared, follows_preset = settings.model_fields[name], settings.follows_preset(name)
    common: dict[str, Any] = {"name": name, "tooltip": declared.description}
    if declared.annotation is bool:
        return CheckBox(value=declared.default, **common)
    if get_origin(declared.annotation) is Literal:
        choices = [_FROM_PRESET] * follows_preset + list(get_args(declared.annotation))
        return ComboBox(
            choices=choices, value=_FROM_PRESET if follows_preset else declared.default, **common
        )
    field = LineEdit(**common)
    default = (
        "all"
        if name == "channels"
        else "none"
        if declared.default is None
        else str(declared.default).strip("()")
    )
    field.native.setPlaceholderText(_FROM_PRESET if follows_preset else default)
    return field
