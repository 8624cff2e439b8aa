"""Masks and polygons as other programs write them give the clean mask."""

import base64
import io
import json
import struct
import zlib

import nibabel
import numpy as np
import PIL.Image
import pytest
import roifile
import shapely.geometry
import tifffile
from scipy.ndimage import gaussian_filter
from support import iou, scene

from napari_fewshot import FewshotError, fit
from napari_fewshot.core.image import Image
from napari_fewshot.io.labels import labels_for
from napari_fewshot.io.writing import write_labels
from napari_fewshot.pipeline.references import find_references

PIXELS, LABELS = scene(0)
IMAGE = Image.from_array(PIXELS, -1)
CLASSES = np.searchsorted([0, 3, 300], LABELS).astype(np.uint8)
OBJECT = CLASSES > 0


def read(tmp_path, picture, name="mask.png", **options):
    if isinstance(picture, np.ndarray):
        picture = PIL.Image.fromarray(picture)
    picture.save(tmp_path / name, **options)
    return labels_for(IMAGE, tmp_path / name)


def painted(*colours):
    return np.uint8(colours)[CLASSES]


def with_palette(indices, colours):
    picture = PIL.Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def assert_same_classes(found, classes=CLASSES, tolerance=0):
    """The values may differ, but for the background's."""
    found = np.ma.filled(found, 0)
    values = [np.median(found[classes == it]) for it in np.unique(classes)]
    assert values[0] == 0
    assert len(set(values)) == len(np.unique(found)) == len(values)
    assert (found != np.take(values, classes.astype(int))).mean() <= tolerance


@pytest.mark.parametrize(
    "picture",
    [
        painted((255, 255, 255), (255, 0, 0), (0, 0, 255)),
        painted((68, 1, 84), (33, 145, 140), (253, 231, 37)),
        painted((255, 255, 255), (0, 0, 0), (0, 0, 255)),
        painted(255, 100, 180),
        with_palette(2 - CLASSES, [(255, 0, 0), (0, 255, 0), (0, 0, 0)]),
    ],
    ids=["white", "viridis", "black on white", "grey", "black last in the palette"],
)
def test_a_background_need_not_be_zero(tmp_path, picture):
    labelled = read(tmp_path, picture)
    assert_same_classes(labelled.labels)
    assert "background" in labelled.guesses[0].text


@pytest.mark.parametrize("picture", [~OBJECT, np.uint8(255) * ~OBJECT], ids=["1 bit", "8 bits"])
def test_black_on_white_is_turned_round_unless_we_wrote_it_or_the_user_says_so(tmp_path, picture):
    np.testing.assert_array_equal(read(tmp_path, picture).labels > 0, OBJECT)
    literal = labels_for(IMAGE, tmp_path / "mask.png", is_literal=True)
    np.testing.assert_array_equal(literal.labels > 0, ~OBJECT)
    for name in ("ours.png", "ours.tif"):
        write_labels(tmp_path / name, np.uint8(255) * ~OBJECT)
        np.testing.assert_array_equal(labels_for(IMAGE, tmp_path / name).labels > 0, ~OBJECT)


@pytest.mark.parametrize("values", [CLASSES + 1, painted(0, 128, 255), np.uint8(1) * ~OBJECT])
def test_ordinary_values_stay(tmp_path, values):
    labelled = read(tmp_path, values)
    np.testing.assert_array_equal(labelled.labels, values)
    assert (labelled.guesses, np.ma.is_masked(labelled.labels)) == ((), False)


@pytest.mark.parametrize(("dtype", "ignored"), [(np.uint8, 255), (np.int16, -1), ("f4", np.nan)])
def test_pixels_to_ignore_are_unknown(tmp_path, dtype, ignored):
    values = CLASSES.astype(dtype)
    values[:9] = ignored
    tifffile.imwrite(tmp_path / "mask.tif", values)
    labels = labels_for(IMAGE, tmp_path / "mask.tif").labels
    assert (labels.mask[:9].all(), labels.mask[9:].any()) == (True, False)
    np.testing.assert_array_equal(labels[9:], CLASSES[9:])


@pytest.mark.parametrize("bits", [2, 4])
def test_a_grey_png_of_few_bits_keeps_its_values(tmp_path, bits):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = np.packbits(np.unpackbits(CLASSES[..., None], -1)[..., -bits:].reshape(96, -1), -1)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 128, 96, bits, 0, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes()))
    (tmp_path / "mask.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b""))
    np.testing.assert_array_equal(labels_for(IMAGE, tmp_path / "mask.png").labels, CLASSES)


@pytest.mark.parametrize(
    "colours",
    [(0, 255, 255), (0, 128, 255), ((0, 0, 0), (255, 0, 0), (0, 200, 255)), (255, 0, 0)],
    ids=["one class", "two", "colours", "on white"],
)
@pytest.mark.parametrize("sigma", [0.6, 1.5])
def test_soft_edges_are_made_hard(tmp_path, colours, sigma):
    soft = gaussian_filter(painted(*colours).astype(float), sigma, axes=(0, 1))
    classes = CLASSES if colours[1] != colours[2] else OBJECT
    assert_same_classes(read(tmp_path, soft.round().astype(np.uint8)).labels, classes, 0.003)


@pytest.mark.parametrize(("white_rows", "is_background"), [(80, True), (10, False)])
def test_white_means_one_thing_in_all_references(tmp_path, white_rows, is_background):
    is_white = [~OBJECT, np.indices(OBJECT.shape)[0] < white_rows]
    pairs = [read(tmp_path, np.uint8(255) * mask) for mask in is_white]
    found = find_references(pairs)
    for reference, mask in zip(found.references, is_white, strict=True):
        np.testing.assert_array_equal(reference.labels > 0, ~mask if is_background else mask)
    assert len(found.guesses) == is_background


def test_polygons_on_a_stack_need_their_plane(tmp_path):
    stack = Image.from_array(np.stack([PIXELS] * 3), -1)
    with pytest.raises(FewshotError, match="on which plane"):
        labels_for(stack, labelme(tmp_path, [("a", "rectangle", [[3, 3], [9, 9]])]))


def test_a_mask_of_shares_is_cut_at_half(tmp_path):
    soft = gaussian_filter(OBJECT.astype(np.float32), 1.0).round(4)
    np.testing.assert_array_equal(read(tmp_path, soft, "mask.tif").labels, soft > 0.5)


def test_labels_that_nifti_has_scaled_are_rounded(tmp_path):
    volume = nibabel.Nifti1Image(LABELS.T.astype(float), np.eye(4), dtype=np.int16)
    volume.to_filename(tmp_path / "mask.nii")
    assert (nibabel.load(tmp_path / "mask.nii").get_fdata() % 1).any()
    np.testing.assert_array_equal(labels_for(IMAGE, tmp_path / "mask.nii").labels, LABELS)


def test_hundreds_of_touching_objects_are_no_soft_edge(tmp_path):
    numbers = np.arange(32 * 32, dtype=np.uint16).reshape(32, 32).repeat(3, 0).repeat(4, 1)
    np.testing.assert_array_equal(read(tmp_path, numbers).labels, numbers)


def labelme(tmp_path, shapes, name="a.json", height=96):
    keys = ("label", "shape_type", "points", "mask")
    content = {"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes]}
    size = {"imageHeight": height, "imageWidth": 128}
    (tmp_path / name).write_text(json.dumps(content | size), encoding="utf-8-sig")
    return tmp_path / name


def test_each_of_labelme_s_shapes(tmp_path):
    PIL.Image.fromarray(np.eye(6, dtype=np.uint8)).save(png := io.BytesIO(), "PNG")
    shapes = [
        ("spot", "circle", [[30, 40], [35, 40]]),
        ("løv", "rectangle", [[59, 69], [10, 20]]),
        ("_background_", "rectangle", [[12, 22], [13, 23]]),
        ("__ignore__", "polygon", [[99.5, -0.5], [109.5, -0.5], [109.5, 9.5], [99.5, 9.5]]),
        ("thread", "mask", [[70, 80], [75, 85]], base64.b64encode(png.getvalue()).decode()),
        ("pin", "point", [[3, 3]]),
    ]
    labelled = labels_for(IMAGE, labelme(tmp_path, shapes))
    labels = labelled.labels
    assert labelled.class_names == {1: "løv", 2: "spot", 3: "thread"}
    assert (labels == 2).sum() == pytest.approx(25 * np.pi, abs=10)
    assert np.isin(labels.filled(0), [1, 2]).sum() == 50 * 50 - 4
    np.testing.assert_array_equal(labels[80:86, 70:76], 3 * np.eye(6))
    assert labels.mask.sum() == labels.mask[:10, 100:110].sum() == 100


@pytest.mark.parametrize(
    ("shapes", "height", "message"),
    [
        ([("a", "point", [[3, 3]])], 96, "no polygons"),
        ([("a", "rectangle", [[3, 3], [9, 9]])], 48, r"drawn on an image of shape \(48, 128\)"),
        ([("a", "rectangle", [[300, 3], [390, 9]])], 96, "do not lie on the image"),
    ],
)
def test_unusable_polygons_are_explained(tmp_path, shapes, height, message):
    with pytest.raises(FewshotError, match=message):
        labels_for(IMAGE, labelme(tmp_path, shapes, height=height))


def test_a_class_has_one_label_in_all_references(tmp_path):
    def box(name, label):
        rows, columns = np.nonzero(label == LABELS)
        corners = [[columns.min(), rows.min()], [columns.max(), rows.max()]]
        return name, "rectangle", np.array(corners).tolist()

    first = labelme(tmp_path, [box("square", 300)], "a.json")
    second = labelme(tmp_path, [box("disc", 3), box("square", 300)], "b.json")
    references = [(PIXELS, first), (PIXELS, second)]
    segmenter = fit(references, size=168)
    assert sorted(segmenter.class_names.values()) == ["disc", "square"]
    assert segmenter.class_names[1] == "square"
    assert iou(segmenter.predict(scene(1)[0]) == 1, scene(1)[1] == 300) > 0.9
    assert fit(references, size=168, class_names={7: "square"}).class_names[7] == "square"


def boxes_from_qupath(tmp_path, *boxes):
    features = [
        {
            "geometry": shapely.geometry.mapping(shapely.box(*corners)),
            "properties": {"classification": {"name": name}} if name else {},
        }
        for name, corners in boxes
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    return labels_for(IMAGE, tmp_path / "a.geojson")


@pytest.mark.parametrize(
    ("frame", "cell"), [("Region*", "Tumor"), (None, "Tumor"), (None, None), ("Region*", None)]
)
def test_a_frame_bounds_what_is_known(tmp_path, frame, cell):
    cells = [(cell, (left, 10, left + 5, 15)) for left in (10, 20, 30, 40)]
    labels = boxes_from_qupath(tmp_path, (frame, (0, 0, 60, 50)), *cells).labels
    assert (labels.count(), labels.sum()) == (3000, 100)


def test_polygons_from_a_larger_picture_are_refused(tmp_path):
    with pytest.raises(FewshotError, match="another resolution"):
        boxes_from_qupath(tmp_path, *(("a", (at, at, at + 9, at + 9)) for at in (10, 90, 170)))


def test_small_numbers_in_one_colour_are_labels(tmp_path):
    labelled = read(tmp_path, painted((0, 0, 0), (1, 0, 0), (2, 0, 0)))
    np.testing.assert_array_equal(labelled.labels, CLASSES)


def test_imagej_s_names_are_classes_and_its_ovals_are_round(tmp_path):
    square = roifile.ImagejRoi.frompoints([[0, 0], [10, 0], [10, 10], [0, 10]], name="wall-1")
    oval = roifile.ImagejRoi(
        roitype=roifile.ROI_TYPE.OVAL, left=20, top=20, right=60, bottom=40, name="cell 12"
    )
    roifile.roiwrite(tmp_path / "RoiSet.zip", [square, oval])
    labelled = labels_for(IMAGE, tmp_path / "RoiSet.zip")
    assert labelled.class_names == {1: "cell", 2: "wall"}
    assert np.bincount(labelled.labels.ravel())[1:] == pytest.approx([200 * np.pi, 100], rel=0.01)


def test_a_disguised_virtual_file_is_not_followed(tmp_path):
    (tmp_path / "a.gpkg").write_text("<OGRVRTDataSource></OGRVRTDataSource>")
    with pytest.raises(FewshotError, match="neither a GeoPackage nor a shapefile"):
        labels_for(IMAGE, tmp_path / "a.gpkg")
