"""What goes wrong in tools of this kind, through the widget, with the default method."""

import os

import dask.array as da
import numpy as np
import pytest
import zarr
from menus import open_from_menu
from PIL import Image, ImageOps
from qtpy.QtWidgets import QFileDialog
from support import iou, scene
from work import states

from napari_fewshot import segment_files
from napari_fewshot.io.reading import read_labels
from napari_fewshot.session.project import Project

(IMAGE, LABELS), (TARGET, TRUTH) = scene(0), scene(1)
DISC = LABELS == 3


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    widget.method.forms["probe"].fields["size"].value = "168"
    return widget


def test_the_window_is_made_with_the_binding_that_was_asked_for(widget):
    assert any(
        each.__module__.lower().startswith(os.environ["QT_API"]) for each in type(widget).__mro__
    )


MASKS = {
    "white.png": Image.fromarray(DISC * np.uint8(255)),
    "floats.tif": Image.fromarray(DISC.astype(np.float32)),
    "palette.png": Image.fromarray(DISC * np.uint8(255)).convert("P"),
    "red.png": Image.fromarray(DISC[..., None] * np.uint8([255, 0, 0])),
    "clear.png": Image.fromarray(
        np.where(DISC[..., None], np.uint8([0, 0, 0, 255]), np.uint8([255, 255, 255, 0]))
    ),
    "lossy.jpg": Image.fromarray(DISC * np.uint8(255)),
}


def test_a_mask_works_in_any_form_and_one_of_another_size_gets_both_shapes(
    viewer, widget, run, tmp_path
):
    viewer.add_image(IMAGE, name="first")
    viewer.add_image(TARGET, name="second")
    found = []
    for name, mask in MASKS.items():
        mask.save(tmp_path / name)
        np.testing.assert_array_equal(read_labels(tmp_path / name) > 0, DISC)
        (layer,) = viewer.open(tmp_path / name, plugin="napari")
        widget.references.rows[0].labels.select(layer)
        widget.references.rows[0].image.select(viewer.layers["first"])
        assert run().startswith("Done"), name
        found.append(viewer.layers["second segmented"].data > 0)
    assert iou(found[0], TRUTH == 3) > 0.9
    assert (np.array(found) == found[0]).all()
    widget.references.rows[0].labels.select(viewer.add_labels(LABELS[1:]))
    assert "(95, 128), but 'first' has (96, 128)" in widget.hint.text()


def test_of_lazy_layers_only_the_planes_in_use_are_read(viewer, run, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=np.stack([IMAGE[..., 0]] * 30), chunks=(1, 96, 128))
    stored, read = zarr.open_array(tmp_path / "a.zarr", mode="r"), set()

    def note(block, block_id=None):
        read.add(block_id[0])
        return block

    viewer.add_image(
        da.from_zarr(stored).map_blocks(note, meta=np.empty((0, 0, 0), "u1")),
        contrast_limits=(0, 255),
    )
    viewer.add_labels(DISC * (np.arange(30) == 7)[:, None, None])
    viewer.add_image(zarr.open_array(tmp_path / "a.zarr", mode="r"), name="read-only")
    widget = open_from_menu(viewer)
    widget.references.rows[0].image.select(viewer.layers[0])
    widget.targets.item(0).setCheckState(widget.targets.item(0).checkState().Unchecked)
    viewer.dims.set_current_step(0, 7)
    read.clear()
    assert run() == "Done: 30 planes segmented."
    assert read == {7}
    assert iou(viewer.layers["read-only segmented"].data[29], DISC) > 0.9


def test_axes_of_length_one_are_kept(viewer, run):
    viewer.add_image(IMAGE[None, None, None, ..., 0])
    viewer.add_labels(DISC[None, None, None])
    viewer.add_image(TARGET[None, None, None, ..., 0], name="target")
    run()
    assert viewer.layers["target segmented"].data.shape == (1, 1, 1, 96, 128)
    assert iou(viewer.layers["target segmented"].data, TRUTH == 3) > 0.9


@pytest.mark.parametrize("reader", ["napari", "the button"])
def test_a_phone_photo_s_mask_lines_up_on_disk_whoever_opened_it(
    viewer, widget, run, tmp_path, monkeypatch, reader
):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(np.rot90(TARGET)).save(photo := tmp_path / "phone.jpg", exif=exif, quality=95)
    viewer.add_image(IMAGE)
    viewer.add_labels(LABELS)
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(photo)], ""))
    widget.open_button.click() if reader == "the button" else viewer.open(photo, plugin=reader)
    run()
    viewer.layers["phone segmented"].save(str(tmp_path / "mask.png"), plugin="napari-fewshot")
    with Image.open(tmp_path / "mask.png") as mask:
        assert iou(ImageOps.exif_transpose(mask), TRUTH) > 0.85


def test_a_correction_saved_from_the_window_outlasts_runs_and_projects(
    viewer, widget, run, tmp_path
):
    Image.fromarray(TARGET).save(tmp_path / "a.png")
    viewer.add_image(IMAGE)
    viewer.add_labels(LABELS)
    viewer.open(tmp_path / "a.png")
    run()
    segment_files(widget.session.segmenter, tmp_path, tmp_path / "out")
    (result := viewer.layers["a segmented"]).paint((5, 5), 9)
    for name in ("out/a.png", "fewshot-project/masks/a.png.png"):
        result.save(str(tmp_path / name), plugin="napari-fewshot")
    assert [
        each.status for each in segment_files(widget.session.segmenter, tmp_path, tmp_path / "out")
    ] == ["kept"]
    assert read_labels(tmp_path / "out" / "a.png")[5, 5] == 9
    assert states(Project(tmp_path).annotations) == ["accepted"]


def test_a_folder_run_uses_the_threshold_that_the_user_set(viewer, widget, run, wait, tmp_path):
    Image.fromarray(TARGET).save(tmp_path / "a.png")
    viewer.add_image(IMAGE)
    viewer.add_labels(LABELS)
    viewer.add_image(TARGET, name="target")
    run()
    usual = viewer.layers["target segmented"].data.copy()
    widget.session.set_threshold(0.95)
    wait(lambda: not widget.is_running)
    folder = open_from_menu(viewer, "Segment a folder")
    folder.inputs.value = folder.output.value = tmp_path
    folder.run_button.click()
    wait(lambda: not folder.jobs.queue.is_busy)
    found = read_labels(tmp_path / "fewshot-results" / "a.png")
    np.testing.assert_array_equal(found, viewer.layers["target segmented"].data)
    assert np.count_nonzero(found) < np.count_nonzero(usual)
