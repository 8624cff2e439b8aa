"""Files that other programs wrote hold what their own libraries say."""

import numpy as np
import pytest

from napari_fewshot import FewshotError, fit, measure
from napari_fewshot.core.image import Image
from napari_fewshot.io.labels import labels_for
from napari_fewshot.io.reading import open_image

MICRON = 1e-6


@pytest.fixture
def folder(test_data):
    return test_data / "cases" / "from-other-tools"


def blank(*shape):
    return Image.from_array(np.broadcast_to(np.uint8(0), shape))


def areas_by_name(labelled):
    values = np.ma.filled(labelled.labels[:], 0)
    return {name: np.count_nonzero(values == it) for it, name in labelled.class_names.items()}


@pytest.mark.parametrize(
    ("name", "axes", "shape", "channels", "total", "spacings"),
    [
        ("czi/xyz__multiple_images.czi", "qzyx", (2, 2, 251, 251), 1, 3256040890, (0.3, 0.195644)),
        ("czi/tiles_time_z.czi", "tzyx", (2, 2, 512, 512), 2, 188, (4, 1.660532)),
        ("nd2/cluster.nd2", "tzyx", (3, 10, 31, 38), 2, 4832891, (0.5, 0.167809)),
        ("lif/xz-example.lif", "tyx", (20, 128, 128), 2, 5529504, (0.14028,)),
        ("lif/LeicaLASX_wavelength-sweep_example.lif", "yx", (64, 64), 20, 547248, (0.10481,)),
        ("slicer/CTChest4.nrrd", "zyx", (34, 128, 128), 1, -597631092, (1e4, 3046.876)),
        ("geo/LE70220491999322EDC01_stack.gtif", "yx", (250, 250), 8, 690177255, (30e6,)),
        ("dicom/HTJ2KLossless_08_RGB.dcm", "yx", (480, 640), 3, 117137474, ()),
    ],
)
def test_pixels_axes_and_spacing(folder, name, axes, shape, channels, total, spacings):
    image = open_image(folder / name)
    assert ("".join(axis.name for axis in image.label_axes), image.shape) == (axes, shape)
    assert image.channels == channels
    assert sum(np.asarray(plane.read()).sum(dtype=np.int64) for plane in image.planes()) == total
    found = [
        axis.spacing / MICRON for axis in image.label_axes if axis.name in "zy" and axis.spacing
    ]
    assert found == pytest.approx(spacings, rel=1e-4)
    assert ("Left out 2" in (image.note or "")) == name.endswith(".lif")
    plane = next(image.planes())
    part = plane.middle((9, 7))
    np.testing.assert_array_equal(part.read(), plane.read()[part.box.slices])


def test_lossy_htj2k_is_close_to_the_lossless(folder):
    lossy, exact = (open_image(folder / f"dicom/HTJ2K{it}_08_RGB.dcm") for it in ("", "Lossless"))
    assert np.abs(lossy.array.astype(int) - exact.array).mean() < 2


def test_slicer_s_segments_keep_their_names_and_overlapping_ones_their_own_label(folder):
    scan = open_image(folder / "slicer/CTChest4.nrrd")
    plain = areas_by_name(labels_for(scan, folder / "slicer/Segmentation.seg.nrrd"))
    assert (plain["ribs"], plain["left lung"], len(plain)) == (8487, 33700, 7)
    layered = labels_for(scan, folder / "slicer/SegmentationOverlapping.seg.nrrd")
    assert layered.class_names[8] == "overlapping sphere"
    assert areas_by_name(layered)["overlapping sphere"] == 19139


def test_a_shapefile_s_samples_leave_the_rest_unknown(folder):
    scene = folder / "geo/LE70220491999322EDC01_stack.gtif"
    samples = folder / "geo/training_data.shp"
    labelled = labels_for(open_image(scene), samples)
    expected = {"forest": 383, "water": 16, "herbaceous": 145, "barren": 109, "urban": 65}
    assert (areas_by_name(labelled), labelled.labels.count()) == (expected, 718)
    segmenter = fit([(scene, samples)])
    assert "5 classes (barren, forest, herbaceous, urban, water); 8 bands" in segmenter.summary
    known = ~labelled.labels.mask
    assert (segmenter.predict(scene)[known] == labelled.labels[known]).mean() > 0.8
    assert measure(scene, samples)[4]["area"] == 16 * 900
    assert labels_for(open_image(scene), samples, class_field="id").class_names == {}
    with pytest.raises(FewshotError, match="It has: id, class"):
        fit([(scene, samples)], class_field="kind")


def test_a_geopackage_lies_on_its_scene_and_on_no_other(folder):
    (polygons,) = folder.glob("geo/*.gpkg")
    (scene,) = folder.glob("geo/*.TIF")
    expected = {"water": 56, "crop": 47, "tree": 51, "developed": 23}
    assert areas_by_name(labels_for(open_image(scene), polygons)) == expected
    with pytest.raises(FewshotError, match="do not lie on the image"):
        labels_for(open_image(folder / "geo/LE70220491999322EDC01_stack.gtif"), polygons)


def test_qupath_s_classes_and_names(folder):
    named = areas_by_name(labels_for(blank(9000, 12000), folder / "qupath/qupath05.geojson"))
    assert named == pytest.approx({"UT": 51687.5, "I": 117310.5}, rel=0.005)
    file = folder / "qupath/TD_01_verysmall_mIF.geojson"
    classified = areas_by_name(labels_for(blank(3000, 3000), file))
    assert classified == pytest.approx({"class_1": 90855.3, "class_2": 57909.4}, rel=0.005)


def test_imagej_s_rois_keep_their_holes_and_planes(folder):
    assert labels_for(blank(16, 16), folder / "imagej/composite-brush-donut.roi").labels.sum() == 18
    labels = labels_for(blank(224, 2304, 2304), folder / "imagej/RoiSet.zip").labels
    assert [number for number in range(200, 224) if labels[number].any()] == list(range(207, 224))
    assert labels[208, 281, 436] == 1
    with pytest.raises(FewshotError, match="planes that an image of shape"):
        labels_for(blank(3, 2304, 2304), folder / "imagej/RoiSet.zip")
