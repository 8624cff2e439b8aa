"""Run the demo in a window."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari import Viewer

    from napari_fewshot.gui.widget import FewshotWidget


def show_demo() -> None:
    """Open napari on the demo, and return when it is closed."""
    import_module("torch")  # On Windows, it can fail to load once Qt has.
    import napari

    start_demo(napari.Viewer(title="napari-fewshot demo"))
    napari.run()


def start_demo(viewer: "Viewer") -> "FewshotWidget":
    """Open the sample and the widget, and press Run."""
    from napari_fewshot.gui.widget import FewshotWidget

    viewer.open_sample("napari-fewshot", "coins")
    viewer.dims.set_current_step(0, 1)
    widget = FewshotWidget.open(viewer)
    widget.run_button.click()
    return widget
