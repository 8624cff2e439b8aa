import numpy as np
import pytest
import rasterio
import tifffile
from menus import open_from_menu
from npe2 import PluginManifest
from PIL import Image
from support import iou, scene

from napari_fewshot import open_in_napari
from napari_fewshot.io.reading import open_image, read_labels


@pytest.fixture
def widget(viewer):
    widget = open_from_menu(viewer)
    widget.method.forms["probe"].fields["size"].value = "168"
    return widget


@pytest.mark.parametrize("bands", [3, 5])
def test_a_geotiff_is_opened_tiled_and_saved_back_in_its_place(
    viewer, widget, run, tmp_path, bands
):
    image, labels = scene(0)
    image = np.dstack([image, image])[..., :bands].clip(1)
    wide = np.tile(image, (2, 3, 1))
    wide[:, :20] = 0
    place = {
        "crs": "EPSG:32633",
        "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6),
        "nodata": 0,
    }
    for name, data in {"small": image, "wide": wide}.items():
        profile = {
            "driver": "GTiff",
            "height": len(data),
            "width": data.shape[1],
            "count": bands,
            "dtype": "uint8",
        }
        with rasterio.open(tmp_path / f"{name}.tif", "w", **profile, **place) as file:
            file.write(np.moveaxis(data, -1, 0))
        first = open_in_napari(viewer, tmp_path / f"{name}.tif")[0]
    assert sum(layer.visible for layer in viewer.layers) == {3: 2, 5: 6}[bands]
    viewer.add_labels(labels, scale=first.scale, units=first.units)
    assert run() == "Done: 1 plane segmented, large ones in tiles of 96 x 128."
    result = viewer.layers[f"{first.name} segmented"]
    assert not result.data[:, :20].any()
    assert iou(result.data[:, 20:], np.tile(labels, (2, 3))[:, 20:]) > 0.85
    for name in ("back.tif", "back.geojson"):
        assert result.save(str(tmp_path / name), plugin="napari-fewshot")
    with rasterio.open(tmp_path / "back.tif") as file:
        assert (file.crs, file.transform) == (place["crs"], place["transform"])
        np.testing.assert_array_equal(file.read(1, masked=True).filled(0), result.data)


def test_a_phone_photo_opens_upright_and_a_hyperstack_by_its_axes(viewer, tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(scene(0)[0]).save(tmp_path / "phone.jpg", exif=exif)
    assert open_in_napari(viewer, tmp_path / "phone.jpg")[0].data.shape == (
        128,
        96,
        3,
    )
    metadata = {"axes": "ZCYX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "z.tif",
        np.zeros((3, 2, 9, 9), "u2"),
        imagej=True,
        resolution=(4, 4),
        metadata=metadata,
    )
    layers = open_in_napari(viewer, tmp_path / "z.tif")
    assert [(each.data.shape, each.scale[-1], str(each.units[-1])) for each in layers] == [
        ((3, 9, 9), 0.25, "micrometer")
    ] * 2


def test_the_folder_widget_uses_the_last_segmenter(viewer, widget, run, wait, tmp_path):
    viewer.add_image(np.stack([scene(0)[0]] * 2))
    viewer.add_labels(np.stack([scene(0)[1], scene(0)[1] * 0]))
    Image.fromarray(scene(1)[0]).save(tmp_path / "a.png")
    folder = open_from_menu(viewer, "Segment a folder")
    folder.inputs.value, folder.output.value = tmp_path, tmp_path / "out"
    folder.run_button.click()
    assert "segmenter" in folder.status.text.text()
    run()
    folder.run_button.click()
    wait(lambda: not folder.jobs.queue.is_busy)
    assert folder.status.text.text().startswith("1 written")
    assert iou(Image.open(tmp_path / "out" / "a.png"), scene(1)[1]) > 0.9


def test_a_project_of_mixed_files_keeps_each_one_s_edits(viewer, widget, wait, tmp_path):
    Image.fromarray(scene(0)[0]).save(tmp_path / "a.png")
    Image.fromarray(scene(1, (120, 150))[0]).save(tmp_path / "b.png")
    tifffile.imwrite(
        tmp_path / "c.tif", np.ones((4, 2, 40, 50), "u2"), imagej=True, metadata={"axes": "ZCYX"}
    )
    widget.session.open_project(tmp_path)
    wait(lambda: not widget.is_running)
    places = [list(labels.image.planes())[-1] for labels in widget.session.annotations]
    for value, place in enumerate(places, start=1):
        widget.workspace.go_to(place)
        viewer.layers.selection.active.paint((*place.position, 20, 20), value)
    viewer.layers.selection.active.mode = "erase"
    for value, place in enumerate(places, start=1):
        widget.workspace.go_to(place)
        labels = viewer.layers.selection.active
        assert labels.mode == "erase"
        assert (
            labels.data.shape,
            labels.name.startswith(widget.session.annotation_of(place).name),
        ) == (
            place.image.shape,
            True,
        )
        assert np.unique(labels.data[place.index]).tolist() == [0, value]
        assert len(viewer.layers) == (3 if value == 3 else 2)
    assert widget.workspace.close_project()


@pytest.fixture
def ct(viewer, widget, run, tmp_path):
    """The result for an ImageJ stack with planes 5 mm apart."""
    images, truth = map(np.stack, zip(scene(0), scene(1), strict=True))
    metadata = {"axes": "ZYX", "unit": "mm", "spacing": 5}
    tifffile.imwrite(
        tmp_path / "ct.tif", images[..., 0], imagej=True, resolution=(2, 2), metadata=metadata
    )
    (image,) = open_in_napari(viewer, tmp_path / "ct.tif")
    viewer.add_labels(np.stack([truth[0] == 3, truth[1] < 0]), scale=image.scale, units=image.units)
    run()
    return viewer.layers["ct segmented"]


def test_a_stack_has_its_spacing_and_its_result_is_written_in_every_offered_type(ct, tmp_path):
    assert (tuple(ct.scale), str(ct.units[0])) == (pytest.approx((5, 0.5, 0.5)), "millimeter")
    (writer,) = PluginManifest.from_distribution("napari-fewshot").contributions.writers
    for suffix in set(writer.filename_extensions) - {".png", ".geojson"}:
        file = tmp_path / f"result{suffix}"
        for _ in range(2):
            assert ct.save(str(file), plugin="napari-fewshot") == [str(file)]
        np.testing.assert_array_equal(read_labels(file), ct.data)
        spacings = [axis.spacing for axis in open_image(file).axes]
        assert spacings == pytest.approx([5e-3, 5e-4, 5e-4]), suffix


@pytest.mark.parametrize(("name", "message"), [("old.png", "one plane"), ("ct.tif", "itself")])
def test_a_save_that_cannot_work_says_so_and_leaves_the_file(ct, tmp_path, name, message):
    Image.new("L", (9, 9)).save(tmp_path / "old.png")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(OSError, match=message):
        ct.save(str(tmp_path / name), plugin="napari-fewshot")
    assert (tmp_path / name).read_bytes() == before
