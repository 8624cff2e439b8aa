import errno
import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import scene
from work import plane, predict, shown, states, stroke

from napari_fewshot import FewshotError
from napari_fewshot.session.project import Project

STRIPE = np.indices((96, 128))[0] < 10
TRUTH = scene(0)[1]
CORRECTED = np.where(STRIPE, 7, TRUTH)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "prøve 1 [ü]"
    folder.mkdir()
    Image.fromarray(scene(0)[0]).save(folder / "a.png")
    stack = np.stack([scene(0)[0][..., 0]] * 2)
    tifffile.imwrite(folder / "b.tif", stack, photometric="minisblack")
    return folder


@pytest.fixture
def worked_on(folder):
    project = Project(folder)
    photo, stack = project.annotations
    for annotation, number in ((photo, 0), (stack, 1)):
        predict(annotation, TRUTH, number)
        stroke(annotation, STRIPE, 7, number)
    photo.accept(plane(photo))
    project.remember(class_names={7: "=stripe"}, threshold=0.6)
    project.close()
    return folder


def opened(folder):
    project = Project(folder)
    project.close()
    return project


def assert_has_the_work(project):
    photo, stack = project.annotations
    assert states(project.annotations) == ["accepted", "new", "edited"]
    assert stack.doubt(plane(stack, 1)) == 0.25
    np.testing.assert_array_equal(shown(photo), CORRECTED)
    predict(stack, TRUTH * 0, 1)
    np.testing.assert_array_equal(shown(stack)[1], STRIPE * 7)


def test_a_project_reopens_as_it_was_with_ordinary_masks(worked_on):
    for name in ("a.png.png", "b.tif/0001.png"):
        mask = Image.open(worked_on / "fewshot-project" / "masks" / name)
        np.testing.assert_array_equal(mask, CORRECTED)
    moved = shutil.move(worked_on, worked_on.with_name("moved"))
    project = opened(moved)
    assert (project.choices.class_names, project.choices.threshold) == ({7: "=stripe"}, 0.6)
    assert_has_the_work(project)


def test_one_window_at_a_time_has_a_project(folder):
    project = Project(folder)
    with pytest.raises(FewshotError, match="open in another window"):
        Project(folder)
    project.close()
    assert opened(folder).annotations


def test_a_drive_without_locks_still_opens_for_one_window(folder, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    test_one_window_at_a_time_has_a_project(folder)


def test_work_follows_its_image_when_the_files_are_renumbered(tmp_path):
    for number in range(3):
        Image.fromarray(scene(number)[0]).save(tmp_path / f"{number}.png")
    project = Project(tmp_path)
    for number, annotation in enumerate(project.annotations):
        predict(annotation, scene(number)[1])
    project.annotations[0].accept(plane(project.annotations[0]))
    stroke(project.annotations[2], STRIPE, 7)
    project.close()
    first = (tmp_path / "0.png").read_bytes()
    for number in (1, 2):
        (tmp_path / f"{number}.png").replace(tmp_path / f"{number - 1}.png")

    project = opened(tmp_path)
    assert states(project.annotations) == ["predicted", "edited"]
    assert "0.png is not the image that it was" in project.notices[0]
    masks = tmp_path / "fewshot-project" / "masks"
    expected = {
        "0.png.png": scene(1)[1],
        "1.png.png": np.where(STRIPE, 7, scene(2)[1]),
        "0.png of an earlier image 1.png": scene(0)[1],
    }
    assert {file.name for file in masks.iterdir()} == set(expected)
    for name, labels in expected.items():
        np.testing.assert_array_equal(Image.open(masks / name), labels)

    (tmp_path / "back.png").write_bytes(first)
    assert states(opened(tmp_path).annotations) == ["predicted", "edited", "accepted"]


@pytest.mark.parametrize("with_its_mask", [False, True])
def test_a_renamed_image_keeps_its_work_and_a_copy_gets_none(worked_on, with_its_mask):
    masks = worked_on / "fewshot-project" / "masks"
    (worked_on / "a.png").rename(worked_on / "a1.png")
    if with_its_mask:
        (masks / "a.png.png").rename(masks / "a1.png.png")
    assert_has_the_work(opened(worked_on))
    np.testing.assert_array_equal(Image.open(masks / "a1.png.png"), CORRECTED)
    shutil.copy(worked_on / "a1.png", worked_on / "a0.png")
    assert states(opened(worked_on).annotations)[:2] == ["new", "accepted"]


def test_a_bad_or_replaced_image_is_named_and_its_work_waits_for_it(worked_on):
    original = (worked_on / "a.png").read_bytes()
    Image.fromarray(scene(5)[0]).save(worked_on / "a.png")
    (worked_on / "c.jpg").write_text("no image")
    project = opened(worked_on)
    assert states(project.annotations)[0] == "new"
    assert ("a.png" in project.notices[0], "c.jpg" in project.skipped[0]) == (True, True)
    (worked_on / "a.png").write_bytes(original)
    assert_has_the_work(opened(worked_on))


def test_an_image_that_changes_while_the_project_is_open_is_not_shown(folder):
    project = Project(folder)
    Image.fromarray(scene(5)[0]).save(folder / "a.png")
    with pytest.raises(FewshotError, match=r"a\.png has moved or changed"):
        project.image_to_show(project.annotations[0])
    project.close()


def test_a_mask_from_another_program_is_accepted_and_one_changed_meanwhile_is_kept(folder):
    masks = folder / "fewshot-project" / "masks"
    masks.mkdir(parents=True)
    Image.fromarray(STRIPE * np.uint16(65535)).save(masks / "a.png.png")
    project = Project(folder)
    assert states(project.annotations)[0] == "accepted"
    Image.fromarray(TRUTH).save(masks / "a.png.png")
    stroke(project.annotations[0], ~STRIPE, 2)
    project.close()
    np.testing.assert_array_equal(Image.open(next(masks.glob("a.png changed elsewhere*"))), TRUTH)
    np.testing.assert_array_equal(shown(opened(folder).annotations[0]), np.where(STRIPE, 65535, 2))


def test_a_mask_from_another_project_is_accepted(worked_on, tmp_path):
    other = shutil.copytree(worked_on, tmp_path / "other", ignore=lambda *_: ["fewshot-project"])
    opened(other)
    shutil.copytree(worked_on / "fewshot-project" / "masks", other / "fewshot-project" / "masks")
    assert states(opened(other).annotations) == ["accepted", "new", "accepted"]


@pytest.mark.parametrize("lost", ["project.json", "masks"])
def test_losing_the_settings_or_the_masks_changes_no_state(worked_on, lost):
    shutil.move(worked_on / "fewshot-project" / lost, worked_on.parent)
    assert_has_the_work(opened(worked_on))
    assert (worked_on / "fewshot-project" / "masks" / "a.png.png").exists()


def test_losing_the_database_invents_no_state_and_no_run_changes_the_masks(worked_on):
    database = worked_on / "fewshot-project" / "labels.sqlite"
    database.write_bytes(b"damaged" * 100)
    with pytest.raises(FewshotError, match=r"labels\.sqlite is damaged"):
        Project(worked_on)
    database.unlink()
    for _ in range(2):
        project = opened(worked_on)
        assert states(project.annotations) == ["kept", "new", "kept"]
    predict(project.annotations[0], TRUTH * 0)
    np.testing.assert_array_equal(shown(project.annotations[0]), CORRECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        (json.dumps({"format_version": 2, "threshold": 7}), "threshold"),
        (json.dumps({"format_version": 3}), "Upgrade"),
    ],
)
def test_unusable_settings_are_explained_and_left_alone(worked_on, text, message):
    file = worked_on / "fewshot-project" / "project.json"
    file.write_text(text)
    with pytest.raises(FewshotError, match=message):
        Project(worked_on)
    assert file.read_text() == text


def test_a_mask_file_that_cannot_be_written_is_reported_and_written_later(folder):
    complaints = []
    project = Project(folder, complaints.append)
    obstacle = folder / "fewshot-project" / "masks"
    obstacle.touch()
    stroke(project.annotations[0], STRIPE, 7)
    project.close()
    assert "out of date" in complaints[0]
    obstacle.unlink()
    opened(folder)
    np.testing.assert_array_equal(Image.open(obstacle / "a.png.png"), STRIPE * 7)


def test_a_multi_file_ome_tiff_is_one_image_and_a_changed_member_is_noticed(test_data, tmp_path):
    for file in (test_data / "formats" / "ome_multifile").glob("*.tif"):
        shutil.copyfile(file, tmp_path / file.name)
    project = Project(tmp_path)
    (annotation,) = project.annotations
    predict(annotation, np.ones(annotation.image.plane_shape, np.uint8))
    project.close()
    with max(tmp_path.glob("*.tif")).open("ab") as member:
        member.write(b"more")
    project = opened(tmp_path)
    assert set(states(project.annotations)) == {"new"}
    assert "is not the image that it was" in project.notices[0]


def test_a_mask_under_its_image_s_bare_stem_is_named(worked_on):
    Image.fromarray(STRIPE).save(worked_on / "fewshot-project" / "masks" / "a.png")
    assert opened(worked_on).notices == ["masks/a.png is not used. Name it a.png.png."]


@pytest.mark.parametrize("shows_both", [True, False])
def test_white_on_black_among_two_classes_is_the_image_s_one_class_or_is_named(folder, shows_both):
    project = Project(folder)
    predict(project.annotations[0], TRUTH if shows_both else TRUTH * (TRUTH == 300))
    project.remember(classes=(3, 300))
    project.close()
    mask = folder / "fewshot-project" / "masks" / "a.png.png"
    Image.fromarray(STRIPE.astype(np.uint8) * 255).save(mask)
    project = opened(folder)
    if shows_both:
        assert "does not say which class" in project.skipped[0]
    else:
        np.testing.assert_array_equal(shown(project.annotations[0]), STRIPE * 300)
    np.testing.assert_array_equal(Image.open(mask), STRIPE * 255)
