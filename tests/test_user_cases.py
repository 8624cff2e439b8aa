"""What goes wrong in tools of this kind, tried on the default method's API and command."""

import csv
import json

import numpy as np
import pytest
import rasterio
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter
from support import QUICK_MPA, iou, scene

from napari_fewshot import FewshotError, fit, load, measure, segment_files
from napari_fewshot.cli import main
from napari_fewshot.features.cache import embeddings
from napari_fewshot.io.reading import read_labels

SMALL = {"size": 168, "device": "cpu"}
(IMAGE, LABELS), (TARGET, TRUTH) = scene(0), scene(1)


@pytest.fixture(scope="module")
def segmenter():
    return fit([(IMAGE, LABELS)], **SMALL)


def fewshot(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(("channels", "axis"), [(3, 0), (3, -1), (2, 0), (4, -1)])
def test_the_labels_tell_where_the_channels_are(channels, axis):
    image, target = (
        np.moveaxis(each[..., [0, 1, 2, 0][:channels]], -1, axis) for each in (IMAGE, TARGET)
    )
    assert iou(fit([(image, LABELS)], **SMALL).predict(target) == 3, TRUTH == 3) > 0.85


@pytest.mark.parametrize("stack", [(2, 3), (5,), (1, 1, 1)])
def test_labels_have_the_image_s_shape_less_its_channels(segmenter, stack):
    found = segmenter.predict(np.broadcast_to(TARGET, (*stack, *TARGET.shape)))
    np.testing.assert_array_equal(
        found, np.broadcast_to(segmenter.predict(TARGET), (*stack, *TRUTH.shape))
    )


@pytest.mark.parametrize(("channels", "contrast"), [(4, 1), (5, 1), (13, 1), (13, -1)])
def test_an_object_in_the_last_channel_is_found_whatever_the_others_show(
    tmp_path, channels, contrast
):
    def bands(seed):
        random = np.random.default_rng(seed)
        others = gaussian_filter(random.normal(size=(*LABELS.shape, channels - 1)), (5, 5, 0)) > 0
        return np.dstack([others, contrast * (scene(seed)[1] == 3)]) + random.normal(
            0, 0.05, (96, 128, channels)
        )

    fit([(bands(0), LABELS == 3)], **SMALL).save(tmp_path / "bands.fewshot")
    assert iou(load(tmp_path / "bands.fewshot").predict(bands(1)), TRUTH == 3) > 0.85


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: (100 + grey * 3.0).astype(np.uint16),
        lambda grey: grey.astype(np.int16) - 1000,
        lambda grey: grey.astype(">u2"),
        lambda grey: grey * np.float32(1e-6),
        lambda grey: np.where(np.eye(*grey.shape), np.nan, grey),
        lambda grey: grey > 128,
    ],
    ids=["narrow uint16", "negative", "big-endian", "tiny floats", "NaN", "bool"],
)
def test_any_number_type_gives_the_mask_of_the_8_bit_picture(convert):
    segmenter = fit([(IMAGE[..., 0], LABELS == 3)], **SMALL)
    assert iou(segmenter.predict(convert(TARGET[..., 0])), segmenter.predict(TARGET[..., 0])) > 0.93


def test_another_model_size_or_channel_gets_no_stale_embedding():
    for options in ({}, {"size": 112}, {"channels": 1}, {"backbone": "facebook/dinov2-small"}):
        segmenter = fit([(IMAGE, LABELS)], **SMALL | options)
        before = embeddings.computed
        segmenter.predict(scene(77)[0])
        assert embeddings.computed == before + 1


def test_a_target_ten_times_as_wide_is_seen_at_the_reference_s_scale():
    def discs(side):
        rows, columns = np.indices((side, side))
        mask = np.hypot(rows % 190 - 95, columns % 170 - 85) < 40
        return (60 + 120 * mask + np.random.default_rng(0).normal(0, 5, mask.shape)).astype(
            np.uint8
        ), mask

    target, truth = discs(4000)
    found = fit([discs(400)], size=168, device="cpu", pixel_size=1).predict(target, pixel_size=1)
    assert iou(found, truth) > 0.9


@pytest.mark.parametrize("output", ["out", "."])
def test_a_mixed_folder(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    picture = Image.fromarray(TARGET)
    for name, mode in {
        "img10.png": "RGBA",
        "img2.png": "L",
        "a.png": "RGB",
        "a.tif": "RGB",
        "b.webp": "RGB",
    }.items():
        picture.convert(mode).save(name)
    (tmp_path / "cut.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:9000])
    (tmp_path / "._a.png").write_bytes(b"resource fork")
    (tmp_path / "other.ims").touch()
    Image.fromarray(TRUTH).save("a-mask.png")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}

    run = fewshot("segment", ".", "-r", "a.png", "a-mask.png", "-o", output, "--size", 168)
    rows = table(
        (results := tmp_path / output.replace(".", "fewshot-results")) / "fewshot-results.csv"
    )
    assert [(row["file"], row["result"]) for row in rows] == [
        *[("a.png", "a.png.png"), ("a.tif", "a.tif.tif"), ("b.webp", "b.png"), ("cut.tif", "")],
        *[("img2.png", "img2.png"), ("img10.png", "img10.png")],
    ]
    assert (run.exit_code, "Cannot read cut.tif" in run.stderr, "other.ims" in run.stderr) == (
        1,
        True,
        True,
    )
    assert iou(read_labels(results / "img10.png"), TRUTH) > 0.9
    assert {file: file.read_bytes() for file in before} == before


def test_a_phone_photo_and_its_mask_line_up(segmenter, tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(np.rot90(TARGET)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    (outcome,) = segment_files(segmenter, tmp_path / "phone.jpg", tmp_path / "out")
    with Image.open(outcome.result) as mask:
        assert iou(ImageOps.exif_transpose(mask), TRUTH) > 0.9


def test_values_are_never_wrapped_and_a_binary_mask_is_visible(tmp_path):
    labels = np.where(np.indices(LABELS.shape)[0] < 8, 1, np.where(LABELS == 3, 7, LABELS))
    Image.fromarray(image := np.where((labels == 1)[..., None], 255, IMAGE).astype(np.uint8)).save(
        tmp_path / "a.png"
    )
    (outcome,) = segment_files(fit([(image, labels)], **SMALL), tmp_path, tmp_path / "three")
    assert np.unique(read_labels(outcome.result)).tolist() == [0, 1, 7, 300]
    (outcome,) = segment_files(fit([(image, labels == 7)], **SMALL), tmp_path, tmp_path / "one")
    with Image.open(outcome.result) as mask:
        assert (np.max(mask), np.max(mask.convert("RGB")) > 200) == (1, True)


def test_seventy_thousand_objects_keep_their_numbers():
    mask = np.zeros((500, 560), bool)
    mask[::2, ::2] = True
    assert [row["object"] for row in measure(mask, mask, by="objects")] == list(range(1, 70_001))


def test_three_hundred_numbered_objects_are_one_class():
    numbers = np.kron(np.arange(1, 301).reshape(15, 20), np.pad(np.ones((8, 8), int), 4))
    assert fit([((numbers > 0) * 200, numbers)], **SMALL).classes == (1,)


@pytest.mark.parametrize(
    ("method", "options"), [("probe", SMALL), ("cps", {"device": "cpu"}), ("mpa", QUICK_MPA)]
)
def test_a_target_without_the_class_gets_none_of_it(method, options):
    segmenter = fit([(IMAGE, LABELS)], method, **options)
    ground = np.random.default_rng(0).normal(60, 4, TARGET.shape).astype(np.uint8)
    found = segmenter.predict(np.where((TRUTH == 3)[..., None], ground, TARGET))
    assert (np.count_nonzero(found == 3), iou(found == 300, TRUTH == 300) > 0.6) == (0, True)
    if method != "cps":  # It normalises each image's features, which blows up a featureless one.
        assert np.count_nonzero(segmenter.predict(ground)) <= (
            12 if method == "mpa" else 0
        )  # Under one patch.


def test_the_threshold_and_the_names_are_saved_and_reach_the_results(segmenter, tmp_path):
    segmenter.adjusted(threshold=0.99, class_names={3: "disc"}).save(
        model := tmp_path / "strict.fewshot"
    )
    Image.fromarray(TARGET).save(tmp_path / "a.png")
    fewshot(
        "segment",
        tmp_path,
        "--model",
        model,
        "-o",
        tmp_path / "out",
        "--polygons",
        "--class-name",
        300,
        "square",
    )
    found = read_labels(tmp_path / "out" / "a.png")
    np.testing.assert_array_equal(found, load(model).predict(tmp_path / "a.png"))
    assert 0 < np.count_nonzero(found) < np.count_nonzero(segmenter.predict(TARGET))
    features = json.loads((tmp_path / "out" / "a.geojson").read_text())["features"]
    assert {each["properties"]["class"] for each in features} == {"disc", "square"}
    with pytest.raises(FewshotError, match="'threshold' cannot be 1"):
        segmenter.adjusted(threshold=1)


def test_tables_and_polygons_follow_a_corrected_mask_in_metres_on_the_ground(segmenter, tmp_path):
    at_60_north = {"crs": "EPSG:3857", "transform": rasterio.Affine(10, 0, 1e6, 0, -10, 8.4e6)}
    profile = {"driver": "GTiff", "height": 96, "width": 128, "count": 3, "dtype": "uint8"}
    with rasterio.open(tmp_path / "a.tif", "w", **profile, **at_60_north) as file:
        file.write(np.moveaxis(TARGET, -1, 0))
    segment_files(segmenter, tmp_path, out := tmp_path / "out", polygons=True)
    tifffile.imwrite(out / "a.tif", np.pad(np.full((10, 10), 3, np.uint8), ((0, 86), (0, 118))))
    for _ in range(2):
        assert [each.status for each in segment_files(segmenter, tmp_path, out, polygons=True)] == [
            "kept"
        ]
    (square,) = json.loads((out / "a.geojson").read_text())["features"]
    assert square["geometry"]["coordinates"][0][0] == pytest.approx((8.983, 60), abs=0.01)
    assert fewshot("measure", tmp_path, "--masks", out, "-o", tmp_path / "areas.csv").exit_code == 0
    areas = (
        table(out / "fewshot-results.csv")[0]["area_3"],
        table(tmp_path / "areas.csv")[0]["area"],
    )
    assert [float(each) for each in areas] == pytest.approx([100 * 5 * 5] * 2, rel=0.01)
