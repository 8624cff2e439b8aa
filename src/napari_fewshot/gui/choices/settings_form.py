"""A form made from a method's settings."""

from collections.abc import Mapping
from typing import Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit

from napari_fewshot.methods.settings import Settings

_FROM_PRESET = "from the preset"

_Field = CheckBox | ComboBox | LineEdit


class SettingsForm:
    """A field for each of a method's settings.

    Numbers stay text here, so that an empty field can mean the default.
    """

    def __init__(self, settings: type[Settings]) -> None:
        self.fields = {name: _make_field(settings, name) for name in settings.model_fields}
        self._untouched = {name: field.value for name, field in self.fields.items()}
        self.container = Container(widgets=list(self.fields.values()))
        self.container.margins = (0, 0, 0, 0)

    @property
    def options(self) -> dict[str, object]:
        """The settings that the user has changed."""
        options = {}
        for name, field in self.fields.items():
            value = field.value.strip() if isinstance(field.value, str) else field.value
            if value != self._untouched[name]:
                options[name] = value
        return options

    def restore(self, options: Mapping[str, object]) -> None:
        """Show some options, and the defaults for the rest."""
        for name, field in self.fields.items():
            value = options.get(name, self._untouched[name])
            if isinstance(value, list):
                value = ",".join(map(str, value))
            if not isinstance(field, ComboBox) or value in field.choices:
                field.value = value


def _make_field(settings: type[Settings], name: str) -> _Field:
    declared = settings.model_fields[name]
    follows_preset = settings.follows_preset(name)
    if declared.annotation is bool:
        return CheckBox(value=declared.default, name=name, tooltip=declared.description)
    if get_origin(declared.annotation) is Literal:
        choices = list(get_args(declared.annotation))
        default = declared.default
        if follows_preset:
            choices.insert(0, _FROM_PRESET)
            default = _FROM_PRESET
        return ComboBox(choices=choices, value=default, name=name, tooltip=declared.description)
    field = LineEdit(name=name, tooltip=declared.description)
    if follows_preset:
        field.native.setPlaceholderText(_FROM_PRESET)
    elif declared.default is None:
        field.native.setPlaceholderText("all" if name == "channels" else "none")
    else:
        field.native.setPlaceholderText(str(declared.default).strip("()"))
    return field
