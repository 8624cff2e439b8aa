"""Masks, polygons and sets of files reach the window as they reach the command."""

import nibabel
import numpy as np
import pytest
import rasterio
from menus import open_from_menu
from napari.utils.notifications import notification_manager
from npe2 import PluginManager
from PIL import Image
from qtpy.QtGui import QTextDocument
from qtpy.QtWidgets import QFileDialog
from support import iou, scene

from napari_fewshot import fit
from napari_fewshot.gui.notifications import show_error

SIZE = {"size": 168}


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    widget.method.set_option("size", "168")
    return widget


@pytest.fixture
def open_images(widget, monkeypatch):
    def press(*paths):
        names = [str(path) for path in paths]
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (names, ""))
        widget.open_button.click()

    return press


@pytest.fixture
def cases(test_data):
    return test_data / "cases"


def result_of(viewer, name):
    (layer,) = (it for it in viewer.layers if it.name.startswith(name) and "segmented" in it.name)
    return layer


@pytest.mark.parametrize(
    ("case", "image", "mask", "target"),
    [
        ("annotation-files", "ref.jpg", "ref.json", "target.jpg"),
        ("annotation-files", "ref.jpg", "ref.geojson", "target.jpg"),
        ("few-numbered-cells", "ref.tif", "ref_masks.tif", "target.tif"),
        ("geotiff-mask-in-widget", "ref.tif", "mask-plain.tif", "target.tif"),
        ("geotiff-mask-nodata-zero", "ref.tif", "mask-nodata0.tif", "target.tif"),
        ("geotiff-gcp-rpc-dateline", "ref.tif", "mask.tif", "rpc.tif"),
        ("jp2-georeference-lost", "ref.tif", "mask.tif", "ortho.jp2"),
        ("labelme-void-255", "ref.jpg", "mask-void.png", "target.jpg"),
        ("nifti-mask-other-orientation", "ref.nii.gz", "ref-liver-LAS.nii.gz", "target.nii.gz"),
        ("soft-edged-mask", "ref.jpg", "mask-bilinear.png", "target.jpg"),
        ("three-channels-one-dim", "ref.tif", "ref-mask.png", "target.tif"),
    ],
)
def test_the_window_gives_what_python_gives(
    viewer, widget, run, open_images, cases, case, image, mask, target
):
    image, mask, target = (cases / case / name for name in (image, mask, target))
    open_images(image, mask)
    open_images(target)
    assert run().startswith("Done")
    segmenter = fit([(image, mask)], **SIZE)
    found = result_of(viewer, target.name.split(".")[0]).data
    np.testing.assert_array_equal(found, segmenter.predict(target))
    assert widget.summary.text().splitlines()[0] == segmenter.summary.splitlines()[0]


@pytest.mark.parametrize(
    ("case", "mask"),
    [("labelme-void-255", "mask-void.png"), ("soft-edged-mask", "mask-halved.png")],
)
def test_napari_s_own_reader_serves_as_well(viewer, widget, run, cases, case, mask):
    files = [cases / case / name for name in ("ref.jpg", mask, "target.jpg")]
    for file in files:
        viewer.open(file)
    run()
    expected = fit([files[:2]], **SIZE).predict(files[2])
    np.testing.assert_array_equal(result_of(viewer, "target").data, expected)
    assert "'Each value is a class'" in widget.summary.text()


def test_slices_make_a_volume_on_which_a_nifti_mask_is_shown_and_saved(
    viewer, widget, run, open_images, cases, tmp_path
):
    folder = cases / "dicom-series"
    open_images(*folder.glob("series/*.dcm"), folder / "liver.nii.gz")
    series, mask = viewer.layers
    run()
    result = result_of(viewer, "series")
    inside = np.argwhere(mask.data)[::50]
    on_series = np.rint([series.world_to_data(mask.data_to_world(it)) for it in inside])
    assert result.data[*on_series.astype(int).T].all()
    result.save(str(tmp_path / "saved.nii.gz"), plugin="napari-fewshot")
    saved, given = (
        nibabel.as_closest_canonical(nibabel.load(file))
        for file in (tmp_path / "saved.nii.gz", folder / "liver.nii.gz")
    )
    np.testing.assert_array_equal(saved.dataobj, given.dataobj)
    np.testing.assert_allclose(saved.affine, given.affine, atol=0.01)


def test_band_files_make_one_image_that_is_saved_in_place(
    viewer, widget, run, open_images, cases, tmp_path
):
    folder = cases / "one-file-per-band"
    open_images(folder / "ref-stacked.tif", folder / "mask.tif")
    viewer.open(folder / "scene", plugin="napari-fewshot")
    run()
    result_of(viewer, "T32").save(str(tmp_path / "map.tif"), plugin="napari-fewshot")
    with rasterio.open(tmp_path / "map.tif") as saved, rasterio.open(folder / "truth.tif") as truth:
        assert saved.transform == truth.transform
        assert (saved.read() == truth.read()).mean() > 0.9


def test_a_shapefile_and_a_slicer_segmentation_bring_their_names(
    viewer, widget, run, open_images, cases
):
    folder = cases / "from-other-tools"
    open_images(folder / "geo/training_data.shp")
    assert "Open the image first" in widget.status.text()
    open_images(folder / "geo/training_data.shp", folder / "geo/LE70220491999322EDC01_stack.gtif")
    run()
    assert "(barren, forest, herbaceous, urban, water); 8 bands" in widget.summary.text()
    assert (result_of(viewer, "LE7").data > 0).mean() > 0.5
    open_images(folder / "slicer/Segmentation.seg.nrrd")
    assert viewer.layers[-1].data.max() == 7


def test_an_upright_mask_fits_a_photo_that_napari_left_upside_down(viewer, widget, run, tmp_path):
    (exif := Image.Exif())[274] = 3
    image, labels = scene(0)
    Image.fromarray(image[::-1, ::-1]).save(tmp_path / "a.jpg", exif=exif, quality=95)
    Image.fromarray(np.uint8(labels == 3)).save(tmp_path / "a-mask.png")
    viewer.open(tmp_path / "a.jpg")
    viewer.open(tmp_path / "a-mask.png")
    viewer.add_image(scene(1)[0], name="b")
    run()
    assert iou(result_of(viewer, "b").data, scene(1)[1] == 3) > 0.8


def test_the_network_s_picture_is_shown_and_can_follow_the_layer_s_limits(
    viewer, widget, run, wait
):
    stack = np.stack([scene(seed)[0].max(-1) for seed in range(3)])
    layer = viewer.add_image(stack, name="a", contrast_limits=(100, 151), scale=(4, 2, 2))
    viewer.add_labels(np.stack([scene(0)[1] > 0] + [stack[0] < 0] * 2), scale=(4, 2, 2))
    widget.contrast_tools.limits_button.click()
    run()
    viewer.dims.set_point(0, 8)
    widget.contrast_tools.show_button.click()
    wait(lambda: not widget.is_running)
    seen = viewer.layers["a as the network sees it"]
    np.testing.assert_array_equal(seen.data[0, ..., 0], (stack[2] - 100.0).clip(0, 51) * 5)
    np.testing.assert_allclose(seen.data_to_world((0, 5, 7)), layer.data_to_world((2, 5, 7)))


def test_napari_does_not_ask_which_reader_for_ordinary_pictures(viewer):
    def readers(name):
        return {it.plugin_name for it in PluginManager.instance().iter_compatible_readers([name])}

    for name in ("a.tif", "a.TIFF", "a.jpg", "a.png"):
        assert readers(name) == {"napari"}
    assert readers("a.czi") == {"napari-fewshot"}


def test_a_file_s_name_is_no_markup_in_a_pop_up(viewer):
    with notification_manager:
        show_error("Cannot read <h1>a & b.tif")
        document = QTextDocument()
        document.setHtml(notification_manager.records[-1].message)
    assert document.toPlainText() == "Cannot read <h1>a & b.tif"
