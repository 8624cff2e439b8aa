import json

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image, ImageOps
from support import iou, scene

from napari_fewshot import FewshotError, fit, segment_files
from napari_fewshot.io.reading import mask_suffix, open_image, read_labels
from napari_fewshot.io.writing import MASK_SUFFIXES, write_labels

SAMPLES = {
    "imagej_zcyx_uint16.tif": ((17, 88, 89), 2),
    "imagej_tcyx_6ch.tif": ((12, 32, 32), 6),
    "imagej_cyx_3ch_uint16.tif": ((395, 695), 3),
    "imagej_float32.tif": ((42, 60), 1),
    "micromanager_uint16.tif": ((256, 256), 1),
    "ome_czyx.ome.tif": ((5, 167, 439), 3),
    "ome_tzyx.ome.tif": ((7, 5, 167, 439), 1),
    "lzw_rgb.tif": ((72, 128), 3),
    "lzw_float32_predictor.tif": ((72, 128), 3),
    "geotiff_landsat_6band.tif": ((352, 349), 6),
    "geotiff_rgb_nodata.tif": ((400, 400), 3),
    "geotiff_4band_uint16.tif": ((411, 634), 3),
    "geotiff_float_nodata.tif": ((12, 13), 1),
    "geotiff_cog_jpeg.tif": ((1024, 1024), 3),
    "palette_mask.png": ((338, 500), 3),
    "grey_16bit.png": ((64, 64), 1),
    "grey_16bit_microscopy.png": ((395, 695), 1),
    "rgba.png": ((150, 162), 3),
    "exif_orientation_6.jpg": ((1200, 1800), 3),
    "cmyk.jpg": ((100, 100), 3),
    "rgb.bmp": ((128, 128), 3),
    "xray_monochrome1.dcm": ((1760, 1760), 1),
    "xray_monochrome2.dcm": ((1024, 1024), 1),
    "ct_uncompressed.dcm": ((128, 128), 1),
    "mri_3d.nii": ((25, 41, 33), 1),
    "mri_4d.nii.gz": ((2, 24, 96, 128), 1),
    "ome_multifile/TSeries-camp-005_Cycle00001_Ch1_000001.ome.tif": ((3, 4, 128, 128), 2),
    "multiscale_with_labels.ome.zarr": ((1, 1080, 1280), 2),
    "plain_2d.ome.zarr": ((200, 200), 1),
}


def write_mask(source, folder):
    image = open_image(source)
    labels = np.random.default_rng(0).integers(0, 4, image.shape, np.uint8)
    path = folder / f"mask{mask_suffix(image, source)}"
    write_labels(path, labels, image)
    return path


def read_natively(path):
    """Read a file with its format's own library, as (..., channels) in the file's axis order."""
    name = path.name
    if ".nii" in name:
        return np.asarray(nibabel.load(path).dataobj)[..., None]
    if name.endswith(".nrrd"):
        return nrrd.read(str(path))[0].T[..., None]
    if name.endswith(".dcm"):
        return pydicom.dcmread(path).pixel_array[..., None]
    if name.endswith(".zarr"):
        group = zarr.open_group(path, mode="r")
        (pyramid,) = group.attrs["multiscales"]
        letters = "".join(axis["name"] for axis in pyramid["axes"]).upper()
        return channels_last(group[str(pyramid["datasets"][0]["path"])][:], letters)
    if not name.endswith((".tif", ".tiff")):
        with Image.open(path) as file:
            return np.atleast_3d(ImageOps.exif_transpose(file))
    with tifffile.TiffFile(path) as file:
        if not file.is_geotiff:
            series = [channels_last(series.asarray(), series.axes) for series in file.series]
            return np.stack(series) if len(series) > 1 else series[0]
    with rasterio.open(path) as file:
        return np.moveaxis(file.read(masked=True), 0, -1)


def channels_last(array, letters):
    axis = max(letters.find("C"), letters.find("S"))
    return array[..., None] if axis < 0 else np.moveaxis(array, axis, -1)


def shown_channel(path):
    """Return the first channel as a viewer shows it, read with the format's own library."""
    values = read_natively(path)[..., 0]
    if path.name in ("palette_mask.png", "cmyk.jpg"):
        with Image.open(path) as file:
            return np.asarray(file.convert("RGB"))[..., 0]
    if path.suffix == ".dcm":
        dataset = pydicom.dcmread(path)
        values = pydicom.pixels.apply_modality_lut(values, dataset)
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            return values.max() - values
    return values


def fingerprint(values):
    """Give each pixel a label from 0 to 250 that depends only on its value."""
    thousandths = np.rint(np.ma.filled(values, 0).astype(float) * 1000)
    return (thousandths % 251).astype(np.uint8)


def assert_is_asymmetric(mask, axes):
    for axis in axes:
        assert not np.array_equal(mask, np.flip(mask, axis))
    assert not np.array_equal(mask, np.swapaxes(mask, *axes))


@pytest.fixture(params=SAMPLES)
def source(request, test_data, tmp_path):
    """Each sample's file. The one that is blank is copied, and given pixels."""
    path = test_data / "formats" / request.param
    if path.name != "multiscale_with_labels.ome.zarr":
        return path
    original = zarr.open_group(path, mode="r")
    copy = zarr.create_group(tmp_path / path.name, zarr_format=2, attributes=dict(original.attrs))
    for name, level in original.arrays():
        pixels = np.random.default_rng(0).integers(0, 999, level.shape, level.dtype)
        copy.create_array(name, data=pixels)
    return tmp_path / path.name


@pytest.mark.parametrize("suffix", [None, *MASK_SUFFIXES])
def test_a_mask_lies_pixel_for_pixel_on_its_source(source, tmp_path, suffix):
    image = open_image(source)
    labels = np.zeros(image.shape, np.uint8)
    for plane in image.planes():
        labels[plane.index] = fingerprint(plane.read()[..., 0])
    assert_is_asymmetric(labels, image.plane_axes)
    path = tmp_path / f"mask{suffix or mask_suffix(image, source)}"
    if suffix == ".png" and image.plane_count > 1:
        path.write_bytes(b"earlier")
        with pytest.raises(FewshotError, match="A PNG holds one plane"):
            write_labels(path, labels, image)
        assert path.read_bytes() == b"earlier"
        return
    write_labels(path, labels, image)

    expected = fingerprint(shown_channel(source))
    if (".nii" in source.name) != (".nii" in path.name):
        expected = expected.T  # NIfTI alone lists x first.
    written = np.ma.filled(read_natively(path), 0)
    np.testing.assert_array_equal(written.squeeze(), expected.squeeze())

    np.testing.assert_array_equal(np.ma.filled(read_labels(path), 0).squeeze(), labels.squeeze())
    if path.suffix != ".png" and image.pixel_size:
        assert open_image(path).pixel_size == pytest.approx(image.pixel_size, rel=1e-5)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_read_and_its_mask_has_its_geometry(test_data, tmp_path, name):
    source = test_data / "formats" / name
    image = open_image(source)
    shape, channels = SAMPLES[name]
    assert (image.shape, image.channels) == (shape, channels)
    result = write_mask(source, tmp_path)
    assert read_labels(result).size == np.prod(shape)
    assert (open_image(result).pixel_size or 0) == pytest.approx(image.pixel_size or 0, rel=1e-5)
    if name.startswith("geotiff"):
        with rasterio.open(source) as before, rasterio.open(result) as after:
            assert (after.shape, after.crs, after.transform) == (
                before.shape,
                before.crs,
                before.transform,
            )
            np.testing.assert_array_equal(after.dataset_mask() > 0, before.dataset_mask() > 0)
    elif ".nii" in name:
        before, after = nibabel.load(source), nibabel.load(result)
        assert (after.shape, after.header.get_zooms()) == (before.shape, before.header.get_zooms())
        np.testing.assert_allclose(after.affine, before.affine)
    elif name.endswith(".zarr"):
        group = zarr.open_group(result, mode="r")
        assert (group["0"].shape, len(group.attrs["multiscales"][0]["axes"])) == (shape, len(shape))
    elif name.endswith(".dcm"):
        dataset = pydicom.dcmread(source)
        assert tifffile.imread(result).shape == dataset.pixel_array.shape
        assert str(dataset.PatientName).encode() not in result.read_bytes()
        slope = np.corrcoef(dataset.pixel_array.ravel(), image.array.ravel())[0, 1]
        assert slope == pytest.approx(-1 if "monochrome1" in name else 1)
    elif name.endswith(".tif"):
        with tifffile.TiffFile(source) as before, tifffile.TiffFile(result) as after:
            assert (len(after.series), after.series[0].size * len(after.series)) == (
                len(before.series),
                np.prod(shape),
            )
            assert after.series[0].axes == before.series[0].axes.replace("C", "").replace("S", "")
    else:
        with Image.open(result) as after:
            assert (after.size, after.mode, dict(after.getexif())) == (shape[::-1], "P", {})


def segment(source, output, labels, names=None):
    segmenter = fit([(source, labels)], size=112, device="cpu").adjusted(class_names=names)
    (outcome,) = segment_files(segmenter, source, output, polygons=True)
    assert outcome.status == "written", outcome.error
    return outcome.result


@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_a_scene_of_13_bands_with_a_border_gives_labels_and_polygons_on_the_map(tmp_path, nodata):
    truth = scene(0)[1] == 300
    bands = np.random.default_rng(0).normal(900, 30, (13, *truth.shape)).astype(np.float32)
    bands[12] += 400 * truth
    bands[:, :, :8] = nodata
    place = {
        "crs": "+proj=laea +lat_0=52 +lon_0=11",
        "transform": rasterio.Affine(10, 0, 0, 0, -10, 0),
    }
    profile = {
        "driver": "GTiff",
        "height": 96,
        "width": 128,
        "count": 13,
        "dtype": "float32",
        "nodata": nodata,
    }
    with rasterio.open(source := tmp_path / "scene.tiff", "w", **profile, **place) as file:
        file.write(bands)
    np.testing.assert_array_equal(open_image(source).array[:, 8:, 12], bands[12, :, 8:])
    labels = read_labels(segment(source, tmp_path / "out", truth * 255))
    assert labels.mask[:, :8].all()
    assert iou(labels.filled(0) == 255, truth) > 0.85
    features = json.loads((tmp_path / "out" / "scene.geojson").read_text())["features"]
    outline = np.array(
        max((feature["geometry"]["coordinates"][0] for feature in features), key=len)
    )
    assert outline.mean(0) == pytest.approx((11.014, 51.995), abs=0.003)


def test_polygons_of_a_stack_are_in_pixels_and_name_their_plane(tmp_path):
    images, labels = map(np.stack, zip(scene(0), scene(1), strict=True))
    tifffile.imwrite(source := tmp_path / "stack.tif", images, photometric="rgb")
    segment(source, tmp_path / "out", labels, names={3: "disc"})
    features = json.loads((tmp_path / "out" / "stack.geojson").read_text())["features"]
    discs = [
        feature["geometry"]
        for feature in features
        if feature["properties"]["classification"]["name"] == "disc"
    ]
    assert {disc["plane"]["z"] for disc in discs} == {0, 1}
    assert np.mean(max((disc["coordinates"][0] for disc in discs), key=len), axis=0)[
        0
    ] == pytest.approx(30, abs=3)
