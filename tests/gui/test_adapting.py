import numpy as np
import pytest
import torch
from qtpy.QtWidgets import QFileDialog
from support import QUICK_MPA, iou, scene


@pytest.fixture
def fields(viewer, widget):
    viewer.add_image(scene(0)[0], name="reference")
    viewer.add_labels(scene(0)[1], name="labels")
    viewer.add_image(scene(1)[0], name="target")
    widget.method.choose("mpa")
    for name, value in QUICK_MPA.items():
        widget.method.forms["mpa"].fields[name].value = str(value)
    return widget.method.forms["mpa"].fields


def test_the_plot_is_live_and_stopping_early_still_segments(viewer, widget, fields, wait):
    fields["steps"].value = "10000"
    widget.run_button.click()
    wait(lambda: len(widget.plot.curves.series.get("loss", [])) > 10)
    assert widget.plot.isVisible()
    assert list(widget.plot.curves.series) == ["loss", "score", "views"]
    assert "left" in widget.plot.time_left.text()
    widget.plot.stop_button.click()
    wait(lambda: not widget.is_running)
    assert iou(viewer.layers["target segmented"].data, scene(1)[1]) > 0.7


def test_cancelling_an_adaptation_adds_nothing(viewer, widget, fields, wait):
    fields["steps"].value = "10000"
    widget.run_button.click()
    wait(widget.plot.isVisible)
    widget.cancel_button.click()
    wait(lambda: not widget.is_running)
    assert (len(viewer.layers), widget.session.segmenter) == (3, None)


def test_a_saved_segmenter_runs_without_references(
    viewer, widget, fields, run, wait, monkeypatch, tmp_path
):
    run()
    expected = viewer.layers["target segmented"].data
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "mine"), ""))
    monkeypatch.setattr(
        QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "mine.fewshot"), "")
    )
    widget.segmenter_bar.save_button.click()
    learned = widget.session.segmenter
    viewer.add_image(scene(1)[0], name="another day")
    viewer.layers.remove("labels")
    widget.segmenter_bar.load_button.click()
    wait(lambda: not widget.is_running)
    assert widget.session.segmenter is not learned
    run()
    np.testing.assert_array_equal(viewer.layers["another day segmented"].data, expected)


@pytest.mark.parametrize("fault", ["diverged", "ran out of memory"])
def test_a_failed_adaptation_leaves_the_earlier_segmenter_usable(
    viewer, widget, fields, run, monkeypatch, fault
):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    run()
    expected = viewer.layers.pop(viewer.layers.index("target segmented")).data
    if fault == "diverged":
        fields["learning_rate"].value = "1e30"
    else:
        monkeypatch.setattr("napari_fewshot.methods.mpa.descent.Descent.step", exhausted)
    assert fault in run()
    widget.segmenter_bar.reuse.setChecked(True)
    run()
    np.testing.assert_array_equal(viewer.layers["target segmented"].data, expected)
