import os

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import scene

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


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib", "metadata": None}])
@pytest.mark.parametrize("kept", [0.3, 0.6])
def test_a_truncated_stack_is_never_read_in_part(tmp_path, options, kept):
    stack = np.random.default_rng(0).integers(0, 255, (6, 64, 64), np.uint8)
    tifffile.imwrite(tmp_path / "cut.tif", stack, **options)
    os.truncate(tmp_path / "cut.tif", int(kept * stack.nbytes))
    with pytest.raises(FewshotError, match=r"Cannot read .*cut\.tif"):
        read_image(tmp_path / "cut.tif")


def test_a_jpeg_mask_is_read_only_if_black_and_white(tmp_path):
    labels = scene(0)[1]
    Image.fromarray((labels > 0) * np.uint8(255)).save(tmp_path / "mask.jpg")
    np.testing.assert_array_equal(read_labels(tmp_path / "mask.jpg"), (labels > 0) * 255)
    Image.fromarray(np.select([labels == 3, labels == 300], [128, 255]).astype(np.uint8)).save(tmp_path / "mask.jpg")
    with pytest.raises(FewshotError, match="Use PNG"):
        read_labels(tmp_path / "mask.jpg")
