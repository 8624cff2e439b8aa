import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely.geometry
import tifffile
from click.testing import CliRunner
from PIL import Image
from support import QUICK, QUICK_MPA, iou, scene

from napari_fewshot import FewshotError, fit, load, watch
from napari_fewshot.batch.contact_sheet import write_thumbnail
from napari_fewshot.cli import main
from napari_fewshot.io.reading import read_labels

OPTIONS = [
    "--method",
    "cps",
    *(f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()),
]
REFERENCE = ["-r", "reference.png", "labels.png"]


def fewshot(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, labels = scene(0)
    Image.fromarray(image).save("reference.png")
    Image.fromarray((labels > 0).astype(np.uint8) * 255).save("labels.png")
    inputs = tmp_path / "prøve 1 [ü]"
    inputs.mkdir()
    Image.fromarray(scene(1)[0]).save(inputs / "a.png")
    return inputs


def test_fit_then_segment_equals_segmenting_from_references(folder):
    tifffile.imwrite(folder / "stack.TIF", np.stack([scene(1)[0], scene(2)[0]]), photometric="rgb")
    assert fewshot("fit", *REFERENCE, "-o", "disc.fewshot", *OPTIONS).exit_code == 0
    assert (
        fewshot(
            "segment", folder, "--model", "disc.fewshot", "--device", "cpu", "-o", "saved"
        ).exit_code
        == 0
    )
    assert "on CPU" in fewshot("segment", folder, *REFERENCE, "-o", "direct", *OPTIONS).output
    plane, stack = np.array(Image.open("saved/a.png")), tifffile.imread("saved/stack.tif")
    assert iou(plane == 255, scene(1)[1]) > 0.85
    np.testing.assert_array_equal(stack[0], plane)
    np.testing.assert_array_equal(stack, tifffile.imread("direct/stack.tif"))


def test_a_bad_file_is_named_and_the_rest_are_done(folder, tmp_path):
    (folder / "0 [b]cut.png").write_bytes((folder / "a.png").read_bytes()[:200])
    (folder / "._a.png").write_bytes(b"resource fork")
    Image.fromarray(scene(2)[0]).save(folder / "a.jpg")
    result = fewshot("segment", folder, *REFERENCE, "-o", "out", *OPTIONS)
    assert result.exit_code == 1
    assert "0 [b]cut.png: image file is truncated" in result.stderr
    assert sorted(file.name for file in (tmp_path / "out").glob("*.png")) == [
        "a.jpg.png",
        "a.png.png",
    ]


def test_a_rerun_keeps_a_corrected_mask(folder, tmp_path):
    Image.fromarray(scene(2)[0]).save(folder / "b.png")
    fewshot("segment", folder, *REFERENCE, "-o", "out", *OPTIONS)
    with Image.open("out/a.png") as corrected:
        corrected.putpixel((0, 0), 9)
        corrected.save("out/a.png")
    assert (
        "0 written to out, 1 kept, 0 failed, 1 already done"
        in fewshot("segment", folder, *REFERENCE, "-o", "out", *OPTIONS).stdout
    )
    assert read_labels(tmp_path / "out/a.png")[0, 0] == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["segment", "reference.png", "-o", "out"], "Give either references"),
        (["segment", "reference.png", *REFERENCE, "-o", "labels.png"], "must be a folder"),
        (["measure", "reference.png", "--masks", ".", "-o", "a.csv"], "holds the images"),
        (
            ["segment", "reference.png", "--model", "labels.png", "-o", "out"],
            "not a napari-fewshot file",
        ),
        (["fit", "-r", "nowhere.png", "labels.png", "-o", "x"], "no file nowhere.png"),
        (["fit", *REFERENCE, "-o", "labels.png"], "not a .fewshot file"),
        (["fit", *REFERENCE, "-o", "x", "--device", "tpu"], "'device' cannot be 'tpu'"),
        (["evaluate", "."], "no folder images"),
    ],
)
def test_an_error_is_one_line(arguments, message):
    result = fewshot(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_evaluate_prints_and_writes_each_class(scene_dataset, tmp_path):
    (scene_dataset / "classes.json").write_text(json.dumps({"3": "[red]disc"}))
    result = fewshot("evaluate", scene_dataset, "--episodes", 2, "--json", "scores.json", *OPTIONS)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert [each["name"] for each in scores["classes"]] == ["[red]disc", "300"]
    assert scores["miou"] == pytest.approx(np.mean([each["miou"] for each in scores["classes"]]))
    assert all(
        text in result.stdout
        for text in ("[red]disc", "FB-IoU", "s/image", f"{scores['miou']:.1f}")
    )


def test_the_demo_without_a_window_finds_every_coin(tmp_path):
    assert fewshot("demo", "--no-window").exit_code == 0
    masks = tifffile.imread(tmp_path / "fewshot-demo/coins-labels.tif")
    assert masks[:, 128, 128].all()
    assert np.all((masks.mean(axis=(1, 2)) > 0.15) & (masks.mean(axis=(1, 2)) < 0.55))
    with Image.open(tmp_path / "fewshot-demo/coins-overlay.png") as picture:
        assert picture.size == (1024, 768)


def test_adaptation_starts_from_what_pretrain_learned(scene_dataset, tmp_path):
    def first_loss(**options):
        seen = []
        with watch(seen.append):
            fit([scene(9)], "mpa", **QUICK_MPA | {"steps": 1} | options)
        return next(each.figures["loss"] for each in seen if each.figures)

    assert (
        fewshot("pretrain", scene_dataset, "--steps=15", "--size=168", "--preset=light").exit_code
        == 0
    )
    start = tmp_path / "pretrained.fewshot"
    assert first_loss(start=start) < 0.7 * first_loss()
    with pytest.raises(FewshotError, match=r"pretrained with dinov2.*has resnet50"):
        first_loss(start=start, preset="paper")


def test_scores_replace_earlier_scores_but_no_other_json(scene_dataset):
    classes = scene_dataset / "classes.json"
    classes.write_text('{"3": "disc"}')
    result = fewshot("evaluate", scene_dataset, "--episodes", 1, "--json", classes, *OPTIONS)
    assert (result.exit_code, classes.read_text()) == (1, '{"3": "disc"}')
    assert "holds no scores" in result.stderr
    for _ in range(2):
        result = fewshot("evaluate", scene_dataset, "--episodes", 1, "--json", "a.json", *OPTIONS)
        assert result.exit_code == 0


@pytest.mark.parametrize("name", ["labels.png", "start.fewshot"])
def test_a_segmenter_is_not_saved_over_a_file_of_another_kind(scene_segmenter, tmp_path, name):
    shutil.copy(Path(__file__).parent / "fixtures" / "start-format-1.pretrained", "start.fewshot")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(FewshotError, match=name):
        scene_segmenter.save(name)
    assert fewshot("fit", *REFERENCE, "-o", name, *OPTIONS).exit_code == 1
    assert (tmp_path / name).read_bytes() == before


def test_a_fit_says_what_it_understood_and_a_saved_one_still_does(folder):
    names = ["--class-name", 255, "cell"]
    line = "1 reference; 1 class (cell); RGB; planes of 96 x 128 px."
    assert line in fewshot("fit", *REFERENCE, *names, "-o", "a.fewshot", "--size", 168).output
    assert line in fewshot("segment", folder, "--model", "a.fewshot", "-o", "out").output
    assert line in repr(load("a.fewshot"))


def test_an_escape_in_a_file_s_name_does_not_reach_the_terminal(folder):
    (folder / "\x1b]0;title\x07.png").write_bytes(b"damaged")
    for arguments in ([folder, *REFERENCE], [folder, "-r", "\x1b[2J.png", "labels.png"]):
        line = ["segment", *map(str, arguments), "-o", "out\x1b[1m", "--size", "168"]
        said = CliRunner().invoke(main, line, color=True).output
        assert ("\x1b" in said, "\\x1b" in said) == (False, True)


def test_a_library_s_error_about_one_file_does_not_end_the_run(folder, monkeypatch):
    def write_or_fail(path, labels, view):
        if labels.image.source.path.name == "a.png":
            raise KeyError("band")
        write_thumbnail(path, labels, view)

    shutil.copy("reference.png", folder / "b.png")
    monkeypatch.setattr("napari_fewshot.batch.one_file.write_thumbnail", write_or_fail)
    said = fewshot("segment", folder, *REFERENCE, "-o", "out", "--size", 168).output
    assert ("a.png: KeyError" in said, "1 written to out, 0 kept, 1 failed" in said) == (True, True)


@pytest.mark.parametrize("crs", ["EPSG:32632", 'LOCAL_CS["site",UNIT["metre",1]]', None])
@pytest.mark.parametrize("down", [-10, 10], ids=["north up", "south up"])
def test_polygons_wind_as_rfc_7946_asks_whatever_the_crs(crs, down):
    place = {"crs": crs, "transform": rasterio.Affine(10, 0, 5e5, 0, down, 5e6)}
    with rasterio.open("scene.tif", "w", "GTiff", 128, 96, 3, dtype="uint8", **place) as file:
        file.write(np.moveaxis(scene(1)[0], -1, 0))
    result = fewshot("segment", "scene.tif", *REFERENCE, "-o", "out", "--size", 168, "--polygons")
    assert (result.exit_code, "own coordinates" in result.output) == (0, crs != "EPSG:32632")
    features = json.loads(Path("out/scene.geojson").read_text())["features"]
    assert {shapely.geometry.shape(it["geometry"]).exterior.is_ccw for it in features} == {True}
