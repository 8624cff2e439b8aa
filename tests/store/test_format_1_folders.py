"""Projects and output folders, as the first release wrote them, open whole."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import scene
from work import plane, predict, shown, states

from napari_fewshot import load, segment_files
from napari_fewshot.io.reading import read_labels
from napari_fewshot.session.project import Project

FIXTURES = Path(__file__).parents[1] / "fixtures"
STRIPE = np.indices((96, 128))[0] < 10


@pytest.fixture
def root(tmp_path):
    """`images` has a project: a accepted, b edited, c predicted. In `out`, b was corrected."""
    return shutil.copytree(FIXTURES / "folders-format-1", tmp_path / "study")


def opened(folder):
    project = Project(folder)
    project.close()
    return project


def assert_masks_are_whole(project):
    expected = [scene(1)[1], np.where(STRIPE, 7, scene(2)[1]), scene(3)[1]]
    np.testing.assert_array_equal([shown(each) for each in project.annotations], expected)


def test_a_project_keeps_its_masks_edits_states_and_doubts(root):
    for _ in range(2):
        project = opened(root / "images")
        assert states(project.annotations) == ["accepted", "edited", "predicted"]
        assert [each.doubt(plane(each)) for each in project.annotations] == [0.1, 0.2, 0.3]
        assert_masks_are_whole(project)
    edited = project.annotations[1]
    np.testing.assert_array_equal(edited.by_hand(plane(edited)), STRIPE)


DAMAGE = {
    "key lost": (lambda at: (at / "key.txt").unlink(), ["accepted", "kept", "kept"]),
    "key with a line break": (
        lambda at: (at / "key.txt").write_text((at / "key.txt").read_text() + "\n"),
        ["accepted", "edited", "predicted"],
    ),
    "manifest lost": (lambda at: (at / "project.json").unlink(), ["kept", "kept", "kept"]),
    "edits lost": (lambda at: shutil.rmtree(at / "edits"), ["accepted", "kept", "predicted"]),
    "edits cut short": (
        lambda at: (at / "edits" / "b.png.tif").write_bytes(b"II*"),
        ["accepted", "kept", "predicted"],
    ),
}


@pytest.mark.parametrize(("damage", "expected"), DAMAGE.values(), ids=list(DAMAGE))
def test_a_lost_file_invents_no_state_and_loses_no_stroke(root, damage, expected):
    damage(root / "images" / "fewshot-project")
    project = opened(root / "images")
    assert states(project.annotations) == expected
    assert_masks_are_whole(project)
    predict(project.annotations[1], np.zeros((96, 128), np.uint8))
    assert (shown(project.annotations[1])[STRIPE] == 7).all()


def test_a_mask_changed_in_another_program_is_accepted(root):
    Image.fromarray(STRIPE * np.uint8(3)).save(root / "images/fewshot-project/masks/c.png.png")
    project = opened(root / "images")
    assert states(project.annotations)[2] == "accepted"
    np.testing.assert_array_equal(shown(project.annotations[2]), STRIPE * 3)


def test_images_that_were_renumbered_before_the_upgrade_keep_their_own_masks(root):
    images = root / "images"
    (images / "b.png").replace(images / "a.png")
    (images / "c.png").replace(images / "b.png")
    project = opened(images)
    assert states(project.annotations) == ["edited", "predicted"]
    masks = images / "fewshot-project" / "masks"
    np.testing.assert_array_equal(Image.open(masks / "b.png.png"), scene(3)[1])
    np.testing.assert_array_equal(Image.open(next(masks.glob("*earlier*"))), scene(1)[1])


def test_an_image_that_was_away_during_the_upgrade_gets_its_work_back(root):
    shutil.move(root / "images" / "b.png", root)
    opened(root / "images")
    shutil.move(root / "b.png", root / "images")
    project = opened(root / "images")
    assert states(project.annotations) == ["accepted", "edited", "predicted"]
    assert plane(project.annotations[1]).read().shape == (96, 128, 3)


@pytest.mark.parametrize("series", [1, 2])
def test_a_project_without_a_key_opens_also_with_only_a_tiff_s_first_series(tmp_path, series):
    Image.fromarray(scene(0)[0]).save(tmp_path / "a.png")
    for _ in range(series):
        stack = np.stack([scene(0)[0][..., 0]] * 2)
        tifffile.imwrite(tmp_path / "b.tif", stack, append=True, photometric="minisblack")
    shutil.copytree(FIXTURES / "project-format-1", tmp_path / "fewshot-project")
    project = opened(tmp_path)
    assert states(project.annotations) == ["accepted", "new", "edited"] + ["new"] * 2 * (series - 1)
    assert (project.choices.class_names, project.choices.threshold) == ({7: "=stripe"}, 0.6)
    stack = project.annotations[1]
    np.testing.assert_array_equal(stack.labels(plane(stack, 1)), np.where(STRIPE, 7, scene(0)[1]))


@pytest.mark.parametrize("images", ["images", "renamed"])
def test_a_rerun_keeps_an_output_folder_s_correction_and_redoes_the_rest(root, images):
    (root / "images").rename(root / images)
    out = root / "out"
    corrected = (out / "b.png").read_bytes()
    segmenter = load(FIXTURES / "probe-format-1.fewshot", device="cpu").adjusted(threshold=0.9)
    before = np.count_nonzero(read_labels(out / "a.png"))
    outcomes = segment_files(segmenter, root / images, out, polygons=True)
    assert [each.status for each in outcomes] == ["written", "kept", "written"]
    assert (out / "b.png").read_bytes() == corrected
    assert 0 < np.count_nonzero(read_labels(out / "a.png")) < before
    rows = list(csv.DictReader((out / "fewshot-results.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[1]["area_3"]) == np.count_nonzero(read_labels(out / "b.png") == 3)
    features = json.loads((out / "b.geojson").read_text())["features"]
    assert any([0, 0] in each["geometry"]["coordinates"][0] for each in features)
    assert len(list(out.glob("*.*"))) == 9


def test_an_output_folder_opens_for_review(root):
    project = opened(root / "out")
    assert states(project.annotations) == ["predicted", "accepted", "predicted"]
    first = project.annotations[0]
    assert first.doubt(plane(first)) == pytest.approx(0.0166, abs=1e-4)
    for annotation, name in zip(project.annotations, "abc", strict=True):
        np.testing.assert_array_equal(shown(annotation), read_labels(root / "out" / f"{name}.png"))
