import csv
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import tifffile
from menus import open_from_menu
from napari.layers import Labels, Layer
from qtpy.QtCore import Qt, QThreadPool
from support import QUICK, QUICK_MPA, iou, scene

from napari_fewshot.features.cache import embeddings

IMAGES, TRUTH = map(np.stack, zip(*map(scene, range(4)), strict=True))
FIRST_PLANE = (np.arange(4) == 0)[:, None, None]


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    for method, options in {"probe": {"size": 224}, "cps": QUICK, "mpa": QUICK_MPA}.items():
        for name, value in options.items():
            widget.method.forms[method].fields[name].value = str(value)
    return widget


@pytest.fixture
def review(widget):
    return widget.open_review()


@pytest.fixture
def settle(widget, wait, qtbot):
    def wait_for_jobs():
        qtbot.wait(20)
        wait(lambda: not widget.is_running)
        return widget.status.text()

    return wait_for_jobs


@pytest.fixture
def stack(viewer):
    viewer.add_image(IMAGES, name="stack", scale=(3, 0.5, 0.5), units="um")
    viewer.add_labels(TRUTH * FIRST_PLANE, name="painted", scale=(3, 0.5, 0.5), units="um")


@pytest.fixture
def result(viewer, stack, run):
    assert run() == "Done: 3 planes segmented."
    return viewer.layers["stack segmented"]


@pytest.mark.parametrize("method", ["probe", "cps", "mpa"])
def test_edits_survive_and_accepting_teaches_and_moves_on(
    viewer, widget, review, stack, run, settle, qtbot, method
):
    widget.method.choose(method)
    widget.method.forms[method].fields["follow"].value = "off"  # The scenes pass for a film.
    run()
    result, table = viewer.layers["stack segmented"], review.table
    result.paint((2, 5, 5), 3)
    result.fill((2, *np.argwhere(result.data[2] == 300)[300]), 0)
    stroke, erased = result.data[2, :11, :11] == 3, (TRUTH[2] == 300) & (result.data[2] == 0)
    widget.workspace.go_to(widget.session.annotations[0].image.plane((1,)))
    accepted, computed = result.data[1].copy(), embeddings.computed
    qtbot.keyClick(viewer.window._qt_viewer, Qt.Key.Key_A)
    assert settle() == "Done: 2 planes segmented."
    assert viewer.dims.current_step[0] in (2, 3)
    assert (result.data[2, :11, :11][stroke] == 3).all()
    assert erased.sum() > 1000
    assert not result.data[2][erased].any()
    np.testing.assert_array_equal(result.data[1], accepted)
    assert (
        method == "mpa" or embeddings.computed <= computed + 2
    )  # The probe mirrors new references.
    assert len(viewer.layers) == 3
    table.refresh()
    assert {item.region.plane_number: item.state for item in table.items} == dict(
        enumerate(["reference", "accepted", "edited", "predicted"])
    )


def test_undo_gives_exactly_the_painted_state(result, review, run, settle):
    result.paint((1, 5, 5), 300)
    painted = result.data.copy()
    review.threshold.setValue(19)
    settle()
    stricter = result.data.copy()
    assert np.count_nonzero(stricter) < np.count_nonzero(painted)
    result.undo()
    np.testing.assert_array_equal(result.data, painted)
    result.redo()
    np.testing.assert_array_equal(result.data, stricter)
    result.undo()
    result.undo()
    assert not result.data[1, :10, :10].any()


def test_a_stroke_over_right_pixels_gets_no_holes_later(widget, result):
    result.paint((1, *np.argwhere(TRUTH[1] == 3).mean(0)), 3)
    with result.block_history():
        pass
    (annotation,) = widget.session.annotations
    assert annotation.by_hand(annotation.image.plane((1,))).sum() > 80


def test_live_mode_learns_a_new_class_from_a_stroke(result, review, settle):
    review.live.setChecked(True)
    result.brush_size = 20
    result.paint((1, 10, 64), 5)
    assert settle() == "Done: 3 planes segmented."
    assert (result.data[2:] == 5).any()


def test_a_stroke_made_just_as_a_fit_ends_is_still_learned(widget, result, settle):
    widget.session.run()
    assert QThreadPool.globalInstance().waitForDone(
        60_000
    )  # Its segmenter now waits in the event queue.
    result.paint((1, 10, 64), 5)
    widget.session.run()
    settle()
    assert 5 in widget.session.segmenter.classes


def test_a_result_saves_and_duplicates_as_any_labels_layer(result, tmp_path):
    np.testing.assert_array_equal(
        tifffile.imread(result.save(str(tmp_path / "result.tif"))[0]), result.data
    )
    assert type(Layer.create(*result.as_layer_data_tuple())) is Labels


@pytest.mark.parametrize("is_box", [False, True])
def test_a_click_or_a_box_removes_and_adds_a_whole_object(viewer, result, review, wait, is_box):
    viewer.dims.set_current_step(0, 1)
    review.click_tool.setChecked(True)
    result.selected_label, disc = 9, np.argwhere(TRUTH[1] == 3)
    corners = [disc.min(0), disc.max(0)] if is_box else [disc.mean(0)] * 2

    def drag(modifiers):
        event = SimpleNamespace(type="mouse_press", button=1, modifiers=modifiers)
        event.position, event.pos = result.data_to_world((1, *corners[0])), corners[0]
        next(dragging := result.mouse_drag_callbacks[-1](result, event))
        event.type, event.position, event.pos = (
            "mouse_release",
            result.data_to_world((1, *corners[1])),
            corners[1],
        )
        next(dragging, None)
        wait(lambda: not review.click_tool.jobs.queue.is_busy)

    drag(["Shift"])
    assert np.count_nonzero(result.data[1] == 3) < 20
    drag([])
    assert iou(result.data[1] == 9, TRUTH[1] == 3) > 0.85
    result.undo()
    assert not (result.data == 9).any()


def test_uncertainty_lies_on_the_edges_and_is_no_target(viewer, widget, result, review):
    viewer.dims.set_current_step(0, 1)
    review.uncertainty.setChecked(True)
    overlay, is_edge = (
        viewer.layers["stack uncertainty"].data[1],
        np.hypot(*np.gradient(TRUTH[1] * 1.0)) > 0,
    )
    assert overlay[is_edge].mean() > 2 * overlay[~is_edge].mean()
    assert widget.targets.count() == 1
    review.uncertainty.setChecked(False)
    assert len(viewer.layers) == 3


def test_advice_shows_its_stars_first_and_its_estimate(viewer, widget, review, settle):
    images, truth = map(np.stack, zip(*map(scene, range(12)), strict=True))
    viewer.add_image(images, name="stack")
    viewer.add_labels(truth * (np.arange(12) < 2)[:, None, None])
    review.advise_button.click()
    settle()
    model = review.table.model()
    titles = [model.data(model.index(row, 0)) for row in range(12)]
    starred = [f"\N{BLACK STAR} stack [{it.plane_number}]" for it in widget.session.suggested]
    assert [title[0] == "\N{BLACK STAR}" for title in titles] == [True] * 5 + [False] * 7
    assert titles[:5] == starred
    assert min(region.plane_number for region in widget.session.suggested) >= 2
    assert f"2 references: {widget.session.estimate.iou:.0%}" in review.summary.text()


def test_measurements_are_in_the_layer_s_units(viewer, result, review, settle, tmp_path):
    review.measures.label.setValue(3)
    review.measures.name.textEdited.emit("disc")
    review.measures.grouping.setCurrentIndex(review.measures.grouping.findData("objects"))
    review.measures.measure_button.click()
    review.measures.export(tmp_path / "objects.csv")
    settle()
    disc = result.features.iloc[0]
    assert (disc["class"], disc["count"], disc["unit"]) == ("disc", 4, "micrometer²")
    assert disc["area"] == pytest.approx(np.count_nonzero(result.data == 3) / 4)
    rows = list(csv.DictReader((tmp_path / "objects.csv").read_text("utf-8-sig").splitlines()))
    assert (
        len(rows)
        == len(viewer.layers["stack objects"].features)
        == viewer.layers["stack objects"].data.max()
        == 8
    )
    objects = viewer.layers["stack objects"]
    assert (tuple(objects.scale), objects.units) == ((3, 0.5, 0.5), result.units)
    assert disc["volume"] == pytest.approx(3 * disc["area"])
    assert f"disc {disc['volume']:,.0f} µm³" in review.measures.volumes.text()


@pytest.mark.parametrize("start", ["scribbles", "part", "shapes", "mask as image"])
def test_what_users_already_have_is_enough(viewer, widget, run, start):
    (image, labels), (target, truth) = scene(0), scene(1)
    viewer.add_image(image, name="first")
    if start == "shapes":
        corners = np.argwhere(labels == 300)[[0, -1]]
        viewer.add_shapes([corners * 2], shape_type="rectangle", scale=(0.5, 0.5))
    elif start == "mask as image":
        viewer.add_image((labels == 300) * np.uint8(255), name="mask")
    else:
        known = np.indices(labels.shape)[0] % 24 < 2
        viewer.add_labels(((labels == 300) + 1) * known if start == "scribbles" else labels)
        widget.references.kind_box.setCurrentIndex(widget.references.kind_box.findData(start))
    viewer.add_image(target, name="second")
    assert (
        run() == f"Done: {'2 planes' if start in ('scribbles', 'part') else '1 plane'} segmented."
    )
    found = viewer.layers["second segmented"].data
    assert iou(found == found.max(), truth == 300) > 0.8


@pytest.mark.parametrize("count", [2, 5])
def test_channels_in_separate_layers_are_one_image(viewer, widget, run, count):
    channels = np.random.default_rng(0).normal(50, 4, (count, *TRUTH.shape))
    channels[-1] += 100 * (TRUTH == 3)
    first = viewer.add_image(channels, channel_axis=0)[0]
    viewer.add_labels((TRUTH == 3) * FIRST_PLANE)
    assert run() == "Done: 3 planes segmented."
    assert iou(viewer.layers[f"{first.name} segmented"].data[1:], TRUTH[1:] == 3) > 0.8


def test_a_lazy_multiscale_layer_of_five_axes_works(viewer, run):
    data = da.from_array(IMAGES[..., 1].reshape(2, 1, 2, 96, 128), chunks=(1, 1, 1, -1, -1))
    viewer.add_image([data, data[..., ::2, ::2]], name="lazy")
    viewer.add_labels(((TRUTH == 300) * FIRST_PLANE).reshape(data.shape))
    run()
    assert iou(viewer.layers["lazy segmented"].data.reshape(TRUTH.shape), TRUTH == 300) > 0.9


def test_an_image_edited_in_place_is_encoded_again(viewer, widget, run):
    layer = viewer.add_image(IMAGES.copy(), name="stack")
    viewer.add_labels(TRUTH * FIRST_PLANE)
    widget.method.forms["probe"].fields["follow"].value = "off"  # The scenes pass for a film.
    run()
    layer.data[3] = layer.data[3, :, ::-1].copy()
    run()
    assert iou(viewer.layers["stack segmented"].data[3] == 3, TRUTH[3, :, ::-1] == 3) > 0.85
