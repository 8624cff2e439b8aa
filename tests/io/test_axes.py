"""Each format's named axes, their spacing, and its pyramid."""

import nibabel
import numpy as np
import pydicom
import pytest
import rasterio
import tifffile
import zarr

from napari_fewshot.core.region import Box
from napari_fewshot.io.reading import mask_suffix, open_image
from napari_fewshot.io.writing import write_labels

PIXELS = np.random.default_rng(0).integers(0, 999, (2, 3, 2, 8, 10), np.uint16)
"""(t, z, c, y, x)"""
MICROSCOPE_AXES = [("t", 90), ("z", 3e-6), ("c", None), ("y", 5e-7), ("x", 2.5e-7)]


def assert_axes(path, expected):
    """Check the axes of an image, and that the file of its mask has them too."""
    image = open_image(path)
    mask = path.with_name(f"mask{mask_suffix(image, path)}")
    write_labels(mask, np.zeros(image.shape, np.uint8), image)
    without_channels = [axis for axis in expected if axis[0] != "c"]
    for axes, wanted in [(image.axes, expected), (open_image(mask).axes, without_channels)]:
        assert [axis.name for axis in axes] == [name for name, _ in wanted]
        for axis, (_, spacing) in zip(axes, wanted, strict=True):
            assert axis.spacing == (pytest.approx(spacing, rel=1e-5) if spacing else None)


def write_ome_zarr(path, levels, axes, scale):
    datasets = [
        {"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for number in range(len(levels))
    ]
    pyramid = {"version": "0.4", "axes": axes, "datasets": datasets}
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [pyramid]})
    for number, level in enumerate(levels):
        group.create_array(str(number), data=level)


def test_imagej(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "micron", "spacing": 3, "finterval": 1.5, "tunit": "min"}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(4, 2), metadata=metadata)
    assert_axes(tmp_path / "a.tif", MICROSCOPE_AXES)


@pytest.mark.parametrize(("letter", "axis"), [("Z", ("z", 3e-6)), ("T", ("t", 7))])
def test_imagej_s_only_stack_axis_is_depth_or_time(tmp_path, letter, axis):
    metadata = {"axes": f"{letter}YX", "unit": "um", "spacing": 3, "finterval": 7}
    stack = PIXELS[0, :, 0]
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(4, 2), metadata=metadata)
    assert_axes(tmp_path / "a.tif", [axis, *MICROSCOPE_AXES[-2:]])


def test_ome_tiff(tmp_path):
    metadata = {
        "axes": "TZCYX",
        "TimeIncrement": 90_000,
        "TimeIncrementUnit": "ms",
        "PhysicalSizeZ": 3000,
        "PhysicalSizeZUnit": "nm",
        "PhysicalSizeY": 0.5,
        "PhysicalSizeYUnit": "\N{MICRO SIGN}m",
        "PhysicalSizeX": 0.25,
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata=metadata)
    assert_axes(tmp_path / "a.ome.tif", MICROSCOPE_AXES)


def test_ome_zarr(tmp_path):
    axes = [
        {"name": "t", "type": "time", "unit": "minute"},
        {"name": "z", "type": "space", "unit": "nanometer"},
        {"name": "c", "type": "channel"},
        {"name": "y", "type": "space", "unit": "micrometer"},
        {"name": "x", "type": "space", "unit": "micrometer"},
    ]
    write_ome_zarr(tmp_path / "a.zarr", [PIXELS], axes, [1.5, 3000, 1, 0.5, 0.25])
    assert_axes(tmp_path / "a.zarr", MICROSCOPE_AXES)


@pytest.mark.parametrize(
    ("units", "length", "duration"),
    [(("mm", "sec"), 1e-3, 1), (("micron", "msec"), 1e-6, 1e-3), (("meter", "usec"), 1, 1e-6)],
)
def test_nifti(tmp_path, units, length, duration):
    volume = nibabel.Nifti1Image(PIXELS[:, :, 0].T, np.diag([0.25, 0.5, 5, 1]))
    volume.header.set_zooms((0.25, 0.5, 5, 2))
    volume.header.set_xyzt_units(*units)
    volume.to_filename(tmp_path / "a.nii")
    expected = [("t", 2 * duration), ("z", 5 * length), ("y", length / 2), ("x", length / 4)]
    assert_axes(tmp_path / "a.nii", expected)


@pytest.mark.parametrize(
    ("attributes", "axis"),
    [
        ({"SliceThickness": 5}, ("z", 5e-3)),
        ({"SliceThickness": 5, "SpacingBetweenSlices": 2.5}, ("z", 2.5e-3)),
        ({"SliceThickness": 5, "FrameTime": 40}, ("t", 0.04)),
    ],
)
def test_multi_frame_dicom(tmp_path, attributes, axis):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.EnhancedCTImageStorage
    dataset.update({"PixelSpacing": [0.5, 0.25], **attributes})
    dataset.set_pixel_data(PIXELS[0, :, 0].copy(), "MONOCHROME2", 16)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert_axes(tmp_path / "a.dcm", [axis, ("y", 5e-4), ("x", 2.5e-4)])


def assert_levels(path, position, planes):
    image = open_image(path)
    assert len(image.levels) == len(planes)
    for level, expected in enumerate(planes):
        plane = image.plane(position, level)
        np.testing.assert_array_equal(plane.read(), expected)
        height, width = plane.shape
        for box in [Box(3, 5, 9, 14), Box(height - 9, width - 9, height - 1, width)]:
            np.testing.assert_array_equal(plane.with_box(box).read(), expected[box.slices])


def unrelated_levels():
    """Return levels of (z, c, y, x), none of which can be computed from another."""
    random = np.random.default_rng(0)
    return [random.integers(0, 999, (3, 2, 64 // n, 96 // n), np.uint16) for n in (1, 2, 4)]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_large_tiff_s_pyramid(tmp_path, monkeypatch, compression):
    monkeypatch.setattr("napari_fewshot.io.formats.tiff_pixels.MAX_BYTES_READ_AT_ONCE", 0)
    finest, *coarser = levels = unrelated_levels()
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(finest, subifds=2, compression=compression, metadata={"axes": "ZCYX"})
        for level in coarser:
            file.write(level, subfiletype=1, compression=compression)
    assert_levels(tmp_path / "a.ome.tif", (1,), [np.moveaxis(level[1], 0, -1) for level in levels])


def test_an_ome_zarr_s_pyramid_ends_where_it_has_fewer_planes(tmp_path):
    levels = unrelated_levels()
    axes = [{"name": name} for name in "zcyx"]
    write_ome_zarr(tmp_path / "a.zarr", [*levels, levels[-1][::2]], axes, [1] * 4)
    assert_levels(tmp_path / "a.zarr", (1,), [np.moveaxis(level[1], 0, -1) for level in levels])


@pytest.mark.parametrize("shape", [(64, 96), (65, 97)])
def test_a_geotiff_s_overviews(tmp_path, shape):
    path = tmp_path / "a.tif"
    size = {"height": shape[0], "width": shape[1], "count": 2, "dtype": "uint16"}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10, -10)}
    with rasterio.open(path, "w", driver="GTiff", **size, **place) as file:
        file.write(np.random.default_rng(0).integers(0, 999, (2, *shape), np.uint16))
        file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    planes = []
    for options in [{}, {"overview_level": 0}, {"overview_level": 1}]:
        with rasterio.open(path, **options) as file:
            planes.append(np.moveaxis(file.read(), 0, -1))
    assert_levels(path, (), planes)
