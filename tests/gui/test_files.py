import numpy as np
import pytest
import rasterio
import tifffile
from menus import open_from_menu
from PIL import Image
from support import iou, scene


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
        first = viewer.open(tmp_path / f"{name}.tif", plugin="napari-fewshot")[0]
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
    assert viewer.open(tmp_path / "phone.jpg", plugin="napari-fewshot")[0].data.shape == (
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
    layers = viewer.open(tmp_path / "z.tif", plugin="napari-fewshot")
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
    wait(lambda: not folder.jobs.is_busy)
    assert folder.status.text.text().startswith("1 written")
    assert iou(Image.open(tmp_path / "out" / "a.png"), scene(1)[1]) > 0.9


def test_a_project_of_mixed_files_keeps_each_one_s_edits(viewer, widget, wait, tmp_path):
    Image.fromarray(scene(0)[0]).save(tmp_path / "a.png")
    Image.fromarray(scene(1, (120, 150))[0]).save(tmp_path / "b.png")
    tifffile.imwrite(
        tmp_path / "c.tif", np.ones((4, 2, 40, 50), "u2"), imagej=True, metadata={"axes": "ZCYX"}
    )
    widget.loop.open_project(tmp_path)
    wait(lambda: not widget.is_running)
    places = [list(sheet.places())[-1] for sheet in widget.loop.workspace.sheets]
    for value, place in enumerate(places, start=1):
        widget.loop.go_to(place)
        viewer.layers.selection.active.paint((*place.region[:-2], 20, 20), value)
    for value, place in enumerate(places, start=1):
        widget.loop.go_to(place)
        labels = viewer.layers.selection.active
        assert (labels.data.shape, labels.name.startswith(place.sheet.name)) == (
            place.sheet.shape,
            True,
        )
        assert np.unique(labels.data[place.region]).tolist() == [0, value]
        assert len(viewer.layers) == (3 if value == 3 else 2)
    assert widget.loop.close_project()
