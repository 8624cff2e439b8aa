import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_fewshot import FewshotError
from napari_fewshot.files.reading import list_images, read_image, read_labels

SAMPLES = {
    "imagej_zcyx_uint16.tif": ((17, 88, 89), 2),
    "imagej_tcyx_6ch.tif": ((12, 32, 32), 6),
    "imagej_cyx_3ch_uint16.tif": ((395, 695), 3),
    "ome_czyx.ome.tif": ((5, 167, 439), 3),
    "ome_tzyx.ome.tif": ((7, 5, 167, 439), 1),
    "lzw_float32_predictor.tif": ((72, 128), 3),
    "geotiff_landsat_6band.tif": ((352, 349), 6),
    "grey_16bit_microscopy.png": ((395, 695), 1),
    "rgba.png": ((150, 162), 3),
    "palette_mask.png": ((338, 500), 3),
    "exif_orientation_6.jpg": ((1200, 1800), 3),
    "cmyk.jpg": ((100, 100), 3),
    "rgb.bmp": ((128, 128), 3),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_axes_come_from_the_file(test_data, name):
    planes = read_image(test_data / "formats" / name)
    assert (planes.shape, planes.channels) == SAMPLES[name]


def test_three_planes_are_not_three_channels(tmp_path):
    tifffile.imwrite(tmp_path / "z.tif", np.zeros((3, 8, 8), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    assert read_image(tmp_path / "z.tif").shape == (3, 8, 8)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA"])
def test_a_mask_reads_the_same_in_any_mode(tmp_path, mode):
    Image.fromarray(np.eye(8, dtype=np.uint8) * 255).convert(mode).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "mask.png") > 0, np.eye(8))


def test_a_colour_mask_is_refused(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "mask.png")
    with pytest.raises(FewshotError, match=r"mask\.png: it is in colour"):
        read_labels(tmp_path / "mask.png")


def test_a_folder_lists_in_natural_order(tmp_path):
    for name in ("img10.png", "img2.TIF", "._img1.png", "notes.txt"):
        (tmp_path / name).touch()
    assert [file.name for file in list_images(tmp_path)] == ["img2.TIF", "img10.png"]
