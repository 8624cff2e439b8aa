import pytest
from menus import open_from_menu
from qtpy.QtCore import QThreadPool
from support import QUICK


@pytest.fixture
def viewer(make_napari_viewer):
    return make_napari_viewer(show=True)


@pytest.fixture
def widget(viewer):
    """Opened from the menu, and set to run CPS quickly."""
    widget = open_from_menu(viewer)
    widget.method.choose("cps")
    for name, value in QUICK.items():
        widget.method.forms["cps"].fields[name].value = str(value)
    yield widget
    assert QThreadPool.globalInstance().waitForDone(30_000)


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(condition, timeout=120_000)


@pytest.fixture
def run(widget, wait):
    def press_run():
        assert widget.run_button.isEnabled(), widget.hint.text()
        widget.run_button.click()
        wait(lambda: not widget.is_running)
        return widget.status.text()

    return press_run
