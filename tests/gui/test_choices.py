import numpy as np
from npe2 import PluginManifest
from qtpy.QtCore import Qt
from support import scene


def names(layers):
    return [layer.name for layer in layers]


def test_the_widget_is_in_the_segment_menu():
    contributions = PluginManifest.from_distribution("napari-fewshot").contributions
    assert (
        contributions.menus["napari/layers/segment"][0].command == contributions.widgets[0].command
    )


def test_run_says_what_is_missing_at_each_step(viewer, widget):
    def hint():
        assert widget.run_button.isEnabled() == (widget.hint.text() == "")
        return widget.hint.text()

    assert "Open an image" in hint()
    viewer.add_image(scene(0)[0], name="first")
    assert "Add a labels layer" in hint()
    wrong = viewer.add_labels(np.ones((5, 6), int))
    assert "(5, 6)" in hint()
    viewer.layers.remove(wrong)
    labels = viewer.add_labels(np.zeros((96, 128), int), name="<b>mine")
    assert hint() == "Paint the object in '<b>mine'."
    assert widget.hint.textFormat() == Qt.TextFormat.PlainText
    labels.paint((40, 30), 1)
    assert "image to segment" in hint()
    viewer.add_image(scene(1)[0], name="second")
    assert hint() == ""
    assert (names(widget.references.pairs[0]), names(widget.targets.chosen)) == (
        ["first", "<b>mine"],
        ["second"],
    )


def test_labels_pair_with_the_image_that_they_are_named_after(viewer, widget):
    for name in ("img1", "img10", "img2"):
        viewer.add_image(scene(0)[0], name=name)
    viewer.add_labels(scene(0)[1], name="img10 - Labels")
    assert names(widget.references.pairs[0]) == ["img10", "img10 - Labels"]
    assert names(widget.targets.chosen) == ["img1", "img2"]


def test_choices_survive_renaming_and_new_layers(viewer, widget):
    first, second, _ = (
        viewer.add_image(scene(seed)[0], name=name) for seed, name in enumerate("abc")
    )
    viewer.add_labels(scene(0)[1], name="mask")
    widget.references.rows[0].image.select(first)
    widget.targets.item(1).setCheckState(Qt.CheckState.Unchecked)
    first.name, second.name = "renamed", "a"
    viewer.add_image(scene(3)[0], name="d")
    assert widget.references.rows[0].image.currentText() == "renamed"
    assert names(widget.targets.chosen) == ["c", "d"]


def test_another_reference_takes_the_next_pair_and_can_be_removed(viewer, widget):
    for seed, name in enumerate("ab"):
        viewer.add_image(scene(seed)[0], name=name)
        viewer.add_labels(scene(seed)[1], name=f"mask of {name}")
    widget.references.add_button.click()
    assert [names(pair) for pair in widget.references.pairs] == [
        ["a", "mask of a"],
        ["b", "mask of b"],
    ]
    widget.references.rows[0].remove_button.click()
    assert names(widget.targets.chosen) == ["a"]


def test_labels_pair_with_the_image_that_was_painted_over(viewer, widget):
    _, hidden = (viewer.add_image(scene(0)[0], name=name) for name in ("seen", "top"))
    labels = viewer.add_labels(np.zeros((96, 128), int), name="top - Labels")
    hidden.visible = False
    labels.paint((40, 30), 1)
    hidden.visible = True
    viewer.add_image(scene(1)[0], name="later")
    assert names(widget.references.pairs[0]) == ["seen", "top - Labels"]


def test_a_mask_opened_first_finds_its_image_and_never_passes_to_another(viewer, widget):
    viewer.add_labels(scene(0)[1], name="b")
    for name in "abc":
        viewer.add_image(scene(0)[0], name=name)
    assert names(widget.references.pairs[0]) == ["b [1]", "b"]
    viewer.layers.remove("b [1]")
    viewer.add_image(scene(0)[0], name="d")
    assert "Choose an image" in widget.hint.text()
