import subprocess
import sys
import threading

import numpy as np
import pytest
from menus import open_from_menu
from PIL import Image
from qtpy.QtCore import Qt, QThreadPool, QTimer
from support import QUICK, QUICK_MPA, iou, scene

from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.features.cache import embeddings
from napari_fewshot.gui.demo import start_demo
from napari_fewshot.methods.cps.model import CpsModel


@pytest.fixture
def stack(viewer):
    """Four planes, the second one painted. Returns the true labels."""
    images, truth = map(np.stack, zip(*map(scene, range(4)), strict=True))
    viewer.add_image(images, name="stack")
    viewer.add_labels(truth * (np.arange(4) == 1)[:, None, None], name="painted")
    return truth


@pytest.fixture
def paused(widget, stack, wait, monkeypatch):
    """A run that has finished plane 0, and goes on when the returned event is set."""
    go_on, calls, score = threading.Event(), [], CpsModel.score

    def held(model, pictures):
        calls.append(1)
        while len(calls) > 1 and not go_on.wait(0.01):
            raise_if_cancelled()
        return score(model, pictures)

    monkeypatch.setattr(CpsModel, "score", held)
    widget.run_button.click()
    wait(lambda: "1 of 3" in widget.status.text())
    yield go_on
    go_on.set()


@pytest.mark.parametrize("method", ["probe", "cps"])
def test_one_labelled_lesion_gives_ten_layers_while_the_window_lives(viewer, isic, wait, method):
    for image, _ in isic:
        viewer.open(image, plugin="napari")
    viewer.add_labels(np.array(Image.open(isic[0][1])), name=f"{isic[0][0].stem} - Labels")
    widget = open_from_menu(viewer)
    widget.method.choose(method)
    embeddings.clear()
    layer_counts, timer = set(), QTimer()
    timer.timeout.connect(lambda: layer_counts.add(len(viewer.layers)))
    timer.start(10)
    widget.run_button.click()
    wait(lambda: not widget.is_running)
    timer.stop()

    assert widget.status.text() == "Done: 10 planes segmented."
    assert len(viewer.layers) == 22
    assert len(layer_counts) >= 3  # The event loop ran between results.
    found = np.stack([viewer.layers[f"{image.stem} segmented"].data for image, _ in isic[1:]])
    assert iou(found, np.stack([Image.open(mask) for _, mask in isic[1:]])) > 0.4
    assert widget.session.segmenter.device in widget.device.text()


def test_the_demo_segments_its_sample(viewer, wait):
    widget = start_demo(viewer)
    wait(lambda: not widget.is_running)
    assert viewer.layers["coins segmented"].data[:, 128, 128].all()


def test_painted_planes_teach_the_rest_and_are_copied(viewer, widget, stack, run):
    widget.method.forms["cps"].fields["follow"].value = "off"  # The scenes pass for a film.
    widget.method.show_points.setChecked(True)
    assert run() == "Done: 3 planes segmented."
    found, points = viewer.layers["stack segmented"].data, viewer.layers["stack points"]
    np.testing.assert_array_equal(found[1], stack[1])
    assert min(iou(found == value, stack == value) for value in (3, 300)) > 0.85
    kept = np.rint(points.data[points.features["kind"] == "kept"]).astype(int)
    assert set(kept[:, 0]) == {0, 2, 3}
    assert (stack[tuple(kept.T)] > 0).mean() > 0.9
    assert widget.references.pairs[0][1].name == "painted"
    assert viewer.layers.selection.active.name == "painted"


def test_the_planes_are_those_that_the_viewer_shows(viewer, stack, run):
    for layer in viewer.layers:
        layer.data = np.moveaxis(layer.data, 0, 2)
    viewer.dims.order = (2, 0, 1)
    run()
    assert iou(viewer.layers["stack segmented"].data, np.moveaxis(stack, 0, 2)) > 0.85


@pytest.mark.parametrize("colours", [None, {3: "orange", 300: "blue", None: "transparent"}])
def test_labels_lie_on_their_image_in_the_colours_of_the_reference(viewer, run, colours):
    viewer.add_image(scene(0)[0], units="um")
    reference = viewer.add_labels(scene(0)[1], colormap=colours, units="um")
    if colours is None:
        reference.new_colormap(seed=7)
    placement = {
        "scale": (2, 0.5),
        "translate": (10, -4),
        "rotate": 30,
        "shear": [0.2],
        "units": "um",
    }
    affine = [[1, 0.1, 5], [0, 2, 1], [0, 0, 1]]
    target = viewer.add_image(
        scene(1)[0], name="target", affine=affine, axis_labels=("v", "u"), **placement
    )
    run()
    result = viewer.layers["target segmented"]
    for corner in ((0, 0), (95, 0), (0, 127)):
        np.testing.assert_allclose(
            result.data_to_world(corner), target.data_to_world(corner), atol=1e-9
        )
    assert (result.units, result.axis_labels) == (target.units, target.axis_labels)
    for value in (3, 300):
        np.testing.assert_allclose(result.get_color(value), reference.get_color(value))


def test_an_error_is_shown_and_the_next_run_works(widget, stack, run):
    widget.method.forms["cps"].fields["dino_size"].value = "many"
    assert "'dino_size' cannot be 'many'" in run()
    widget.method.forms["cps"].fields["dino_size"].value = "168"
    assert run().startswith("Done")


def test_cancel_keeps_the_finished_planes(viewer, widget, paused, wait):
    assert not widget.run_button.isEnabled()
    widget.run_button.click()
    widget.cancel_button.click()
    wait(lambda: not widget.is_running)
    assert widget.status.text() == "Cancelled after 1 plane."
    assert viewer.layers["stack segmented"].data.any(axis=(1, 2)).tolist() == [
        True,
        True,
        False,
        False,
    ]
    assert len(viewer.layers) == 3


def test_painting_renaming_and_deleting_the_reference_during_a_run(
    viewer, widget, stack, paused, wait
):
    result = viewer.layers["stack segmented"]
    result.paint((3, 48, 30), 9)
    stroke = result.data == 9
    result.name, viewer.layers["stack"].name = "mine", "other"
    viewer.layers.remove("painted")
    paused.set()
    wait(lambda: not widget.is_running)
    assert stroke.any()
    assert (result.data[stroke] == 9).all()
    assert iou(result.data, stack) > 0.85


@pytest.mark.parametrize("name", ["stack", "stack segmented"])
def test_deleting_the_image_or_its_result_ends_the_run(viewer, widget, paused, wait, name):
    viewer.layers.remove(name)
    wait(lambda: not widget.is_running)
    assert len(viewer.layers) == 2


@pytest.mark.parametrize("closed", ["dock", "window", "viewer"])
def test_closing_during_a_run_leaves_no_thread(viewer, widget, paused, wait, closed):
    if closed == "dock":
        viewer.window.remove_dock_widget(widget)
    elif closed == "window":
        widget.window().setAttribute(
            Qt.WidgetAttribute.WA_DeleteOnClose, False
        )  # The fixture closes it again.
        widget.window().close()
    else:
        viewer.close()
    wait(lambda: QThreadPool.globalInstance().activeThreadCount() == 0)
    assert not paused.is_set()


@pytest.mark.parametrize(("method", "options"), [("cps", QUICK), ("mpa", QUICK_MPA)])
def test_a_first_run_in_a_fresh_window_does_not_crash(method, options):
    """There, as for users, the models' libraries load after OpenGL. Here they came first."""
    script = f"""
import napari
from napari_fewshot import fit
viewer = napari.Viewer()
image, labels = viewer.open_sample("napari-fewshot", "coins")
viewer.screenshot(flash=False)
print(fit([(image.data, labels.data)], "{method}", **{options}).predict(image.data[1])[128, 128])
viewer.close()
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout.strip()
        == b"1"
    )
