import os

import numpy as np
import pydicom
import pytest
import tifffile
from imagecodecs import png_encode
from PIL import Image
from support import iou, scene

from napari_fewshot import FewshotError
from napari_fewshot.core.region import Box
from napari_fewshot.io.reading import (
    list_images,
    open_image,
    peek_image,
    read_labels,
    stem_of,
)


def test_three_planes_are_not_three_channels(tmp_path):
    tifffile.imwrite(
        tmp_path / "z.tif", np.zeros((3, 8, 8), np.uint8), imagej=True, metadata={"axes": "ZYX"}
    )
    assert open_image(tmp_path / "z.tif").shape == (3, 8, 8)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA"])
def test_a_mask_reads_the_same_in_any_mode(tmp_path, mode):
    Image.fromarray(np.eye(8, dtype=np.uint8) * 255).convert(mode).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "mask.png") > 0, np.eye(8))


def test_a_colour_mask_gives_classes_unless_its_colours_are_blended(tmp_path):
    colours = np.zeros((8, 8, 3), np.uint8)
    colours[0, :2] = (255, 0, 0), (0, 128, 128)
    Image.fromarray(colours).save(tmp_path / "mask.png")
    assert read_labels(tmp_path / "mask.png")[0, :3].tolist() == [48, 10, 0]
    colours[1, 0] = (250, 0, 0)
    Image.fromarray(colours).save(tmp_path / "mask.png")
    with pytest.raises(FewshotError, match=r"mask\.png: its colours are blended"):
        read_labels(tmp_path / "mask.png")


def test_sixteen_bit_colour_and_white_is_zero_keep_their_meaning(tmp_path):
    colours = np.arange(192, dtype=np.uint16).reshape(8, 8, 3)
    (tmp_path / "deep.png").write_bytes(png_encode(colours))
    np.testing.assert_array_equal(open_image(tmp_path / "deep.png").array, colours)
    tifffile.imwrite(tmp_path / "scan.tif", np.eye(8, dtype=np.uint8), photometric="miniswhite")
    np.testing.assert_array_equal(open_image(tmp_path / "scan.tif").array, 255 - np.eye(8))


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">", "imagej": True}, {"compression": "zlib", "tile": (32, 32)}]
)
def test_a_large_tiff_is_read_in_windows(tmp_path, monkeypatch, options):
    monkeypatch.setattr("napari_fewshot.io.formats.tiff_pixels.MAX_BYTES_READ_AT_ONCE", 0)
    stack = np.random.default_rng(0).integers(0, 999, (5, 2, 64, 70), np.uint16)
    tifffile.imwrite(tmp_path / "big.tif", stack, metadata={"axes": "ZCYX"}, **options)
    image = open_image(tmp_path / "big.tif")
    assert not isinstance(image.array, np.ndarray)
    np.testing.assert_array_equal(
        image.plane((3,)).with_box(Box(5, 0, 40, 70)).read(), np.moveaxis(stack[3, :, 5:40], 0, -1)
    )
    os.truncate(tmp_path / "big.tif", stack.nbytes // 3)
    with pytest.raises(FewshotError, match=r"Cannot read .*big\.tif"):
        open_image(tmp_path / "big.tif")


def test_a_folder_lists_in_natural_order(tmp_path):
    for name in ("img10.png", "img2.TIF", "._img1.png", "notes.txt"):
        (tmp_path / name).touch()
    assert [file.name for file in list_images(tmp_path)] == ["img2.TIF", "img10.png"]


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib", "metadata": None}]
)
@pytest.mark.parametrize("kept", [0.3, 0.6])
def test_a_truncated_stack_is_never_read_in_part(tmp_path, options, kept):
    stack = np.random.default_rng(0).integers(0, 255, (6, 64, 64), np.uint8)
    tifffile.imwrite(tmp_path / "cut.tif", stack, **options)
    os.truncate(tmp_path / "cut.tif", int(kept * stack.nbytes))
    with pytest.raises(FewshotError, match=r"Cannot read .*cut\.tif"):
        open_image(tmp_path / "cut.tif")


def test_a_jpeg_mask_is_read_only_if_black_and_white(tmp_path):
    labels = scene(0)[1]
    Image.fromarray((labels > 0) * np.uint8(255)).save(tmp_path / "mask.jpg")
    np.testing.assert_array_equal(read_labels(tmp_path / "mask.jpg"), (labels > 0) * 255)
    Image.fromarray((labels > 0) * np.uint8(1)).save(tmp_path / "mask.jpg")
    assert iou(read_labels(tmp_path / "mask.jpg"), labels) > 0.9
    for values in ([128, 255], [1, 2], [30, 255], [200, 255]):
        Image.fromarray(np.select([labels == 3, labels == 300], values).astype(np.uint8)).save(
            tmp_path / "mask.jpg"
        )
        with pytest.raises(FewshotError, match="Use PNG"):
            read_labels(tmp_path / "mask.jpg")


@pytest.mark.parametrize("at_once", [2**30, 10], ids=["whole", "in windows"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_that_was_saved_a_page_at_a_time_is_read_whole(
    tmp_path, monkeypatch, at_once, compression
):
    monkeypatch.setattr("napari_fewshot.io.formats.tiff_pixels.MAX_BYTES_READ_AT_ONCE", at_once)
    for page in (pages := [scene(seed)[0] for seed in range(3)]):
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, compression=compression)
    tifffile.imwrite(tmp_path / "a.tif", page[::8, ::8], append=True, subfiletype=1)
    image = open_image(tmp_path / "a.tif")
    np.testing.assert_array_equal([plane.read() for plane in image.planes()], pages)
    assert image.note is None
    tifffile.imwrite(tmp_path / "a.tif", page[::4, ::4], append=True)
    assert "Left out 1" in open_image(tmp_path / "a.tif").note


def test_dicom_is_known_without_a_suffix_and_keeps_the_spacing_that_its_frames_share(tmp_path):
    dataset, group, measures = (pydicom.Dataset() for _ in range(3))
    dataset.SOPClassUID, measures.PixelSpacing = pydicom.uid.EnhancedMRImageStorage, [0.5, 0.25]
    group.PixelMeasuresSequence, dataset.SharedFunctionalGroupsSequence = [measures], [group]
    dataset.set_pixel_data(
        np.int16([-30_000, 30_000]).repeat(64).reshape(2, 8, 8), "MONOCHROME1", 16
    )
    dataset.save_as(file := tmp_path / "1.2.840.7", enforce_file_format=True)
    (tmp_path / "notes").write_text("no image")
    assert (list_images(tmp_path), stem_of(file)) == ([file], "1.2.840.7")
    assert open_image(file).pixel_size == pytest.approx((5e-4, 2.5e-4))
    assert open_image(file).array[:, 0, 0].tolist() == [60_000, 0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_s_header_gives_the_shape_that_reading_it_does(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.new("RGB", (20, 10)).save(tmp_path / "a.jpg", exif=exif)
    assert peek_image(tmp_path / "a.jpg").shape == open_image(tmp_path / "a.jpg").shape
