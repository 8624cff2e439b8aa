"""TIFFs look as their own viewers show them, and keep every band."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rasterio
import tifffile
import zarr
from support import iou, scene

from napari_fewshot import FewshotError, fit, segment_files
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.io.writing import write_labels

PIXELS, LABELS = scene(0)
SMALL = {"size": 168, "device": "cpu"}


def with_bands(pixels, count):
    """Only the last band shows the objects."""
    noise = np.random.default_rng(0).integers(0, 255, (*pixels.shape[:2], count - 1), np.uint8)
    return np.dstack([noise, pixels.max(-1)])


@pytest.mark.parametrize("at_once", [2**30, 10], ids=["whole", "in windows"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_applied(tmp_path, monkeypatch, orientation, at_once):
    monkeypatch.setattr("napari_fewshot.io.formats.tiff_pixels.MAX_BYTES_READ_AT_ONCE", at_once)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, extratags=[(274, "H", 1, orientation)])
    picture = PIL.Image.fromarray(PIXELS)
    picture.getexif()[274] = orientation
    upright = np.asarray(PIL.ImageOps.exif_transpose(picture))
    image = open_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.array[3:50:4, 7:60:3], upright[3:50:4, 7:60:3])
    np.testing.assert_array_equal(image.plane().read(), upright)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg"])
@pytest.mark.parametrize("mode", ["CMYK", "YCbCr"])
def test_other_colours_become_rgb(tmp_path, mode, compression):
    PIL.Image.fromarray(PIXELS).convert(mode).save(tmp_path / "a.tif", compression=compression)
    assert np.abs(open_image(tmp_path / "a.tif").plane().read() - PIXELS.astype(int)).mean() < 5


@pytest.mark.parametrize("writer", ["tifffile", "tifffile, in windows", "GDAL"])
def test_a_fourth_band_stays_unless_it_looks_like_alpha(tmp_path, monkeypatch, writer):
    def written(pixels):
        if writer == "GDAL":
            place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
            with rasterio.open(
                tmp_path / "a.tif", "w", "GTiff", 128, 96, 4, dtype="uint8", **place
            ) as file:
                file.write(np.moveaxis(pixels, -1, 0))
        else:
            tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
        return open_image(tmp_path / "a.tif").plane().read()

    if "windows" in writer:
        monkeypatch.setattr("napari_fewshot.io.formats.tiff_pixels.MAX_BYTES_READ_AT_ONCE", 0)
    bands = with_bands(PIXELS, 4)
    bands[0, 0, 3] = 0
    assert not np.ma.is_masked(written(bands))
    np.testing.assert_array_equal(written(bands), bands)
    bands[LABELS != 3, 3] = 0  # A stain on black.
    np.testing.assert_array_equal(written(bands), bands)
    np.testing.assert_array_equal(written(np.dstack([PIXELS, PIXELS[..., 0] * 0 + 255])), PIXELS)


def test_four_bands_and_rgb_do_not_stand_in_for_each_other():
    bands = with_bands(PIXELS, 4)
    with pytest.raises(FewshotError, match="3 channels, but the references have 4"):
        fit([(bands, LABELS)], **SMALL).predict(PIXELS)
    with pytest.raises(FewshotError, match="4 channels, but the references have 3"):
        fit([(PIXELS, LABELS)], **SMALL).predict(bands)


@pytest.mark.parametrize(("count", "axis"), [(2, -1), (6, -1), (6, 0), (60, -1)])
def test_unnamed_axes_follow_the_labels_and_then_the_references(tmp_path, count, axis):
    for name, seed in (("a", 0), ("b", 1)):
        bands = np.moveaxis(with_bands(scene(seed)[0], count), -1, axis)
        tifffile.imwrite(tmp_path / f"{name}.tif", bands, photometric="minisblack")
    segmenter = fit([(tmp_path / "a.tif", LABELS > 0)], **SMALL)
    assert f"{count} channels" in segmenter.summary
    (outcome,) = segment_files(segmenter, tmp_path / "b.tif", tmp_path / "out")
    assert iou(read_labels(outcome.result), scene(1)[1]) > 0.85
    np.testing.assert_array_equal(
        read_labels(outcome.result), segmenter.predict(tmp_path / "b.tif")
    )


def test_channel_axis_overrules_a_file(tmp_path):
    tifffile.imwrite(file := tmp_path / "a.tif", np.moveaxis(PIXELS, -1, 0), photometric="rgb")
    segmenter = fit([(PIXELS[..., 0], LABELS == 3)], **SMALL)
    assert segmenter.predict(file).shape == (96, 128)
    assert segmenter.predict(file, channel_axis=None).shape == (3, 96, 128)
    (outcome,) = segment_files(segmenter, file, tmp_path / "out", channel_axis=None)
    assert read_labels(outcome.result).shape == (3, 96, 128)


def test_zarr_labels_have_their_image_s_version_and_levels(tmp_path):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    datasets = [
        {"path": f"s{n}", "coordinateTransformations": [{"type": "scale", "scale": [2**n] * 2}]}
        for n in range(3)
    ]
    described = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": described})
    for n in range(3):
        group.create_array(f"s{n}", data=PIXELS[:: 2**n, :: 2**n, 0])
    write_labels(tmp_path / "cells.zarr", LABELS, open_image(tmp_path / "a.zarr"))
    (tmp_path / "cells.zarr").rename(tmp_path / "a.zarr" / "cells")
    inside = zarr.open_group(tmp_path / "a.zarr", mode="r")["cells"]
    assert inside.attrs["ome"]["version"] == "0.5"
    for n, level in enumerate(inside.attrs["ome"]["multiscales"][0]["datasets"]):
        assert level["coordinateTransformations"][0]["scale"] == [2**n] * 2
        np.testing.assert_array_equal(inside[level["path"]][:], LABELS[:: 2**n, :: 2**n])
    assert n == 2
