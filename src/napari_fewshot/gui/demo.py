"""The demo in a window."""

from importlib import import_module
from typing import Any


def show_demo() -> None:
    import_module("torch")  # On Windows, it can fail to load once Qt has.
    import napari

    start_demo(napari.Viewer(title="napari-fewshot demo"))
    napari.run()


def start_demo(viewer: Any) -> Any:
    """Open the sample and the widget, and press Run."""
    from napari_fewshot.gui.docks import SEGMENT, open_dock

    viewer.open_sample("napari-fewshot", "coins")
    viewer.dims.set_current_step(0, 1)
    widget = open_dock(viewer, SEGMENT)
    widget.run_button.click()
    return widget
