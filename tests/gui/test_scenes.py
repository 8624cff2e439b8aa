"""Large scenes and stacks, whose results stay in blocks."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import rasterio
import tifffile
from menus import open_from_menu
from napari.layers import Layer
from support import iou, scene
from work import shown

SIDE = 40_000


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    widget.method.forms["probe"].fields["size"].value = "112"
    return widget


def test_a_huge_scene_opens_is_painted_and_saved_at_the_cost_of_a_few_blocks(
    viewer, widget, wait, qtbot, tmp_path
):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
    profile = {"height": SIDE, "width": 9000, "count": 1, "dtype": "uint8", "tiled": True}
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", sparse_ok=True, **profile, **place).close()
    tracemalloc.start()
    widget.session.open_project(tmp_path)
    wait(lambda: not widget.is_running)
    result = viewer.layers.selection.active
    result.mode = "paint"
    result.paint((30_000, 5000), 2)
    qtbot.wait(50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < SIDE * 9000 / 3
    assert (result.editable, str(result.mode)) == (True, "paint")
    assert widget.session.in_view.box[:2] == (29_696, 4096)
    assert widget.workspace.close_project()
    with rasterio.open(tmp_path / "fewshot-project" / "masks" / "a.tif.tif") as mask:
        assert (mask.crs, mask.transform) == (place["crs"], place["transform"])
        window = mask.read(1, window=((29_900, 30_100), (4900, 5100)))
    assert window[100, 100] == 2
    assert 80 < np.count_nonzero(window) < 110


@pytest.fixture(params=["pyramid", "long stack"])
def in_blocks(request, monkeypatch):
    """Makes a small stack count as too large for a plain array."""
    monkeypatch.setattr("napari_fewshot.gui.annotation_view.MAX_PIXELS_IN_A_PLAIN_ARRAY", 0)
    if request.param == "pyramid":
        monkeypatch.setattr("napari_fewshot.gui.reader._MAX_SIDE_WITHOUT_PYRAMID", 64)
        monkeypatch.setattr("napari_fewshot.gui.reader._MAX_SIDE_OF_THE_TOP_LEVEL", 64)


def test_each_tool_does_on_blocks_what_it_does_on_an_array(
    viewer, widget, run, in_blocks, tmp_path
):
    images, truth = map(np.stack, zip(*map(scene, range(3)), strict=True))
    viewer.add_image(da.from_array(images), name="stack", scale=(1, 1, 2))
    viewer.add_labels(truth * (np.arange(3) == 0)[:, None, None], scale=(1, 1, 2))
    run()
    (annotation,) = widget.session.annotations
    predicted = shown(annotation)
    assert iou(predicted, truth) > 0.85
    result = viewer.layers["stack segmented"]
    plain = viewer.add_labels(predicted.copy(), scale=(1, 1, 2))
    inside = np.argwhere(predicted[1] == 300)[500]
    for layer in (result, plain):
        layer.paint((1, 2, 60), 7)
        layer.fill((1, *inside), 8)
        layer.paint_polygon([(2, 5, 5), (2, 5, 40), (2, 50, 40), (2, 50, 5)], 9)
        layer.data_setitem((np.array([0, 2]), np.array([90, 91]), np.array([3, 4])), 6)
        layer.preserve_labels = True
        layer.paint((2, 5, 5), 5)
    np.testing.assert_array_equal(shown(annotation), plain.data)
    copy = Layer.create(*result.as_layer_data_tuple())
    assert type(copy).__module__.startswith("napari.")
    (saved,) = result.save(str(tmp_path / "result.tif"), plugin="napari-fewshot")
    np.testing.assert_array_equal(tifffile.imread(saved), plain.data)
    for _ in range(5):
        result.undo()
    np.testing.assert_array_equal(shown(annotation), predicted)


def test_a_scene_s_blocks_are_listed_framed_and_accepted_one_by_one(viewer, widget, run, wait):
    image, truth = (np.repeat(np.repeat(array, 4, 0), 4, 1) for array in scene(0))
    viewer.add_image(image, name="part")
    viewer.add_labels(truth, name="part labels")
    viewer.add_image(np.tile(image, (6, 4, 1)), name="scene")
    widget.method.forms["probe"].fields["tiling"].value = "tiles"
    run()
    review = widget.open_review()
    review.table.refresh()
    assert len(review.table.items) == 6
    last = review.table.items[-1].region
    widget.workspace.go_to(last)
    middle = np.reshape(last.box, (2, 2)).mean(0)
    np.testing.assert_allclose(viewer.scene.camera.center[-2:], middle)
    np.testing.assert_allclose(viewer.layers["scene block"].data[0].mean(0), middle - 0.5)
    review.accept_button.click()
    wait(lambda: not widget.is_running)
    review.table.refresh()
    assert [item.state for item in review.table.items] == ["predicted"] * 5 + ["accepted"]
    assert review.table.items[-1].region == last
