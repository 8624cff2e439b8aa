"""What is known of a method before it runs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from napari_fewshot.methods.settings import Settings

if TYPE_CHECKING:
    from napari_fewshot.methods.protocol import Model


@dataclass(frozen=True)
class Method:
    """A method's description. Reading it does not import PyTorch."""

    title: str
    """Its name in menus."""
    settings: type[Settings]
    model_path: str
    """Where its model's class is, as "module:name"."""
    has_points: bool = False
    """Whether its scores come with points to show."""
    is_quick: bool = False
    """Whether it can refit after every stroke, and learn from strokes alone."""

    @property
    def model(self) -> "type[Model]":
        """The model's class, imported when first needed."""
        model: type[Model] = resolve_name(self.model_path)
        return model
