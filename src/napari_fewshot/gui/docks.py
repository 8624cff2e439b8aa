"""Find and open this plugin's docks, however the user opened the others."""

from typing import Any

from qtpy.QtWidgets import QWidget

SEGMENT = "Segment from examples"
REVIEW = "Review and correct"

_PLUGIN = "napari-fewshot"
_DISPLAY_NAME = "Few-shot segmentation"


def find_dock(viewer: Any, title: str) -> QWidget | None:
    """Return the open widget that has this title, if there is one."""
    # A menu names a dock after the plugin's display name, and `add_plugin_dock_widget` after its id.
    names = (f"{title} ({_DISPLAY_NAME})", f"{title} ({_PLUGIN})")
    docked = viewer.window.dock_widgets
    return next((docked[name] for name in names if name in docked), None)


def open_dock(viewer: Any, title: str) -> Any:
    """Return the widget that has this title, opening it as its menu entry does if need be."""
    if (widget := find_dock(viewer, title)) is not None:
        return widget
    # The widgets import this module.
    from napari_fewshot.gui.review import ReviewWidget
    from napari_fewshot.gui.widget import FewshotWidget

    widget = {SEGMENT: FewshotWidget, REVIEW: ReviewWidget}[title](viewer)
    viewer.window.add_dock_widget(widget, name=f"{title} ({_DISPLAY_NAME})", tabify=title == REVIEW)
    return widget
