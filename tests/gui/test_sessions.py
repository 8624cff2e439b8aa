"""One session for each viewer: what it keeps, and what it must not carry over."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from menus import open_from_menu
from PIL import Image
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QMessageBox
from support import scene

from napari_fewshot import FewshotError

IMAGES, TRUTH = map(np.stack, zip(*map(scene, range(3)), strict=True))
FIRST_TWO = (np.arange(3) < 2)[:, None, None]


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    widget.method.forms["probe"].fields["size"].value = "112"
    return widget


def test_a_dock_opened_again_or_from_code_shows_the_same_session(viewer, widget, run):
    viewer.add_image(IMAGES, name="stack")
    viewer.add_labels(TRUTH * FIRST_TWO)
    run()
    session = widget.session
    viewer.window.remove_dock_widget(widget)
    # napari gives this one a proxy of the viewer, which warns of any private attribute.
    _, again = viewer.window.add_plugin_dock_widget("napari-fewshot", "Segment from examples")
    assert again.session is session
    assert again.method.options == {"size": "112"}
    assert again.segmenter_bar.save_button.isEnabled()
    assert len(again.open_review().table.items) == 3
    assert len(viewer.window.dock_widgets) == 2


@pytest.mark.parametrize("first_stays", [True, False])
def test_names_and_the_estimate_stay_with_their_data(
    viewer, widget, run, wait, tmp_path, first_stays
):
    viewer.add_image(IMAGES, name="first")
    viewer.add_labels(TRUTH * FIRST_TWO, name="first labels")
    run()
    review = widget.open_review()
    widget.session.name_classes({3: "disc"})
    review.advise_button.click()
    wait(lambda: not widget.is_running)
    assert "Expected IoU" in review.summary.text()
    if not first_stays:
        viewer.layers.clear()
    viewer.add_image(IMAGES[::-1, ::-1].copy(), name="second")
    labels = viewer.add_labels(TRUTH[::-1, ::-1] * FIRST_TWO, name="second labels")
    widget.references.rows[0].labels.select(labels)
    assert "Expected IoU" not in review.summary.text()
    if first_stays:
        widget.targets.item(0).setCheckState(widget.targets.item(0).checkState().Unchecked)
    run()
    review.measures.export(tmp_path / "table.csv")
    wait(lambda: not widget.is_running)
    rows = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    names = {row["image"]: row["class"] for row in rows if row["label"] == "3"}
    assert names == ({"first": "disc", "second": ""} if first_stays else {"second": ""})


@pytest.mark.parametrize("answer", ["Cancel", "Retry"])
def test_quitting_with_an_unsaved_stroke_asks_first(viewer, widget, wait, tmp_path, answer):
    def full_disk(*_):
        raise FewshotError("Cannot write: database or disk is full.")

    def reply():
        box = QApplication.activeModalWidget()
        asked.append(box.text())
        del store.save
        box.button(getattr(QMessageBox.StandardButton, answer)).click()

    Image.fromarray(IMAGES[0]).save(tmp_path / "a.png")
    widget.session.open_project(tmp_path)
    wait(lambda: not widget.is_running)
    store = widget.session.project._store
    store.save = full_disk
    viewer.layers.selection.active.paint((20, 20), 4)
    asked = []
    window = widget.window()
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # The fixture closes it.
    QTimer.singleShot(100, reply)
    window.close()
    assert "disk is full" in asked[0]
    assert window.isVisible() == (answer == "Cancel")
    if answer == "Cancel":
        assert widget.workspace.close_project()
    assert Image.open(tmp_path / "fewshot-project" / "masks" / "a.png.png").getpixel((20, 20)) == 4


def test_correcting_after_scribbles_makes_no_new_class(viewer, widget, run):
    scribbles = np.zeros(TRUTH.shape, np.uint8)
    scribbles[0, ::8] = np.where(TRUTH[0, ::8] == 3, 2, 1)
    viewer.add_image(IMAGES, name="stack")
    viewer.add_labels(scribbles)
    widget.references.restore(widget.references.pairs, "scribbles")
    run()
    result = viewer.layers["stack segmented"]
    assert result.selected_label == 2
    inside = (1, *np.argwhere(result.data[1] == 2).mean(0).astype(int))
    result.paint(inside, 1)
    run()
    assert result.data[inside] == 0
    assert widget.session.classes == (2,)


@pytest.fixture
def project(widget, wait, tmp_path):
    for name, image in zip("ab", IMAGES, strict=False):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    widget.session.open_project(tmp_path)
    wait(lambda: not widget.is_running)
    return widget.session


def test_a_stroke_can_be_undone_after_a_visit_to_another_image(viewer, project):
    viewer.layers.selection.active.paint((20, 20), 4)
    project.step(1)
    project.step(-1)
    result = viewer.layers.selection.active
    assert result.data[20, 20] == 4
    result.undo()
    assert not result.data.any()


def test_deleting_a_project_s_result_layer_leaves_no_second_image(viewer, project):
    viewer.layers.remove("a.png segmented")
    project.move_to(project.annotations[0].image.plane())
    assert [layer.name for layer in viewer.layers] == ["a.png", "a.png segmented"]


def test_opening_an_image_after_closing_a_project_does_not_crash(tmp_path):
    Image.fromarray(IMAGES[0]).save(tmp_path / "a.png")
    script = """
import time
from pathlib import Path
import napari
from qtpy.QtWidgets import QApplication

viewer = napari.Viewer()
_, widget = viewer.window.add_plugin_dock_widget("napari-fewshot")
add = lambda: viewer.open("a.png")
open_project = lambda: widget.session.open_project(Path.cwd())
for step in [add, open_project, widget.workspace.close_project] * 2 + [add]:
    step()
    end = time.monotonic() + 0.5
    while time.monotonic() < end or widget.is_running:
        QApplication.processEvents()
viewer.close()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
