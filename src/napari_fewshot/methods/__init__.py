"""The methods. Listing them and their settings imports no torch; only running one does."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from napari_fewshot.errors import FewshotError
from napari_fewshot.methods.cps.settings import CpsSettings
from napari_fewshot.methods.mpa.settings import MpaSettings
from napari_fewshot.methods.probe.settings import ProbeSettings
from napari_fewshot.settings import Settings

if TYPE_CHECKING:
    from napari_fewshot.methods.protocol import Model


@dataclass(frozen=True)
class Method:
    title: str
    settings: type[Settings]
    model_path: str
    has_points: bool = False
    """Whether its scores come with points to show."""
    is_quick: bool = False
    """Whether it can refit after every stroke, and learn from strokes alone."""

    @property
    def model(self) -> "type[Model]":
        model: type[Model] = resolve_name(self.model_path)
        return model


METHODS = {
    "probe": Method(
        "Probe: fast, all-round", ProbeSettings, "napari_fewshot.methods.probe.model:ProbeModel", is_quick=True
    ),
    "cps": Method(
        "CPS: match and prompt SAM", CpsSettings, "napari_fewshot.methods.cps.model:CpsModel", has_points=True
    ),
    "mpa": Method("MPA: adapt a network", MpaSettings, "napari_fewshot.methods.mpa.model:MpaModel"),
}
DEFAULT_METHOD = "probe"


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise FewshotError(f"There is no method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
