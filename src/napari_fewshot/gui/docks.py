"""Find and open this plugin's docks, however the user opened the others."""

from typing import TypeVar

from napari import Viewer
from qtpy.QtWidgets import QWidget

Dock = TypeVar("Dock", bound=QWidget)

_PLUGIN_DISPLAY_NAME = "Few-shot segmentation"


def open_dock(viewer: Viewer, kind: type[Dock], title: str, *, tabify: bool = False) -> Dock:
    """Return the open widget of a kind, or else open one as its menu entry does."""
    widget: Dock
    for widget in viewer.window.dock_widgets.values():
        if isinstance(widget, kind):
            return widget
    widget = kind(viewer)
    # Under any other name, the menu entry would not find it, and would open a second.
    viewer.window.add_dock_widget(widget, name=f"{title} ({_PLUGIN_DISPLAY_NAME})", tabify=tabify)
    return widget
