import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import scene

from napari_fewshot import FewshotError
from napari_fewshot.annotation.project import Project
from napari_fewshot.annotation.record import Packed, Prediction

STRIPE = np.indices((96, 128))[0] < 10
TRUTH = scene(0)[1]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "prøve 1 [ü]").mkdir()
    Image.fromarray(scene(0)[0]).save(folder / "a.png")
    tifffile.imwrite(
        folder / "b.tif", np.stack([scene(0)[0][..., 0]] * 2), photometric="minisblack"
    )
    return folder


def work_on(project):
    photo, stack = project.sheets
    for sheet, plane in ((photo, 0), (stack, 1)):
        sheet.write(plane, Prediction(Packed.of(TRUTH), 0.25), object())
        sheet.paint(plane, STRIPE, 7)
    photo.accept(0)
    project.remember(class_names={7: "=stripe"}, threshold=0.6)


def assert_has_the_work(project):
    photo, stack = project.sheets
    assert [record.state for record in photo.records + stack.records] == [
        "accepted",
        "new",
        "edited",
    ]
    assert (stack.records[1].doubt, project.manifest.class_names) == (0.25, {7: "=stripe"})
    np.testing.assert_array_equal(photo.open_canvas(), np.where(STRIPE, 7, TRUTH))
    stack.write(1, Prediction(Packed.of(TRUTH * 0)), object())
    np.testing.assert_array_equal(stack.open_canvas()[1], STRIPE * 7)


def test_a_project_reopens_as_it_was_with_ordinary_masks(folder):
    work_on(project := Project(folder))
    with pytest.raises(FewshotError, match="open in another window"):
        Project(folder)
    project.close()
    np.testing.assert_array_equal(
        Image.open(folder / "fewshot-project/masks/a.png.png"), np.where(STRIPE, 7, TRUTH)
    )
    assert_has_the_work(Project(folder))


def test_format_version_1_opens(folder):
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / "project-format-1", folder / "fewshot-project"
    )
    assert_has_the_work(Project(folder))


def test_a_mask_from_another_program_is_accepted_and_one_changed_meanwhile_is_kept(folder):
    (masks := folder / "fewshot-project" / "masks").mkdir(parents=True)
    Image.fromarray(STRIPE * np.uint16(65535)).save(masks / "a.png.png")
    project = Project(folder)
    photo = project.sheets[0]
    assert photo.records[0].state == "accepted"
    Image.fromarray(TRUTH).save(masks / "a.png.png")
    photo.paint(0, ~STRIPE, 2)
    project.close()
    np.testing.assert_array_equal(Image.open(next(masks.glob("a.png changed elsewhere*"))), TRUTH)
    np.testing.assert_array_equal(
        Project(folder).sheets[0].open_canvas(), np.where(STRIPE, 65535, 2)
    )


def test_what_cannot_be_saved_is_reported_and_kept_until_it_can(folder):
    complaints = []
    project = Project(folder, complaints.append)
    (obstacle := folder / "fewshot-project" / "edits").touch()
    work_on(project)
    with pytest.raises(FewshotError, match="Not saved"):
        project.close()
    assert complaints
    obstacle.unlink()
    project.close()
    assert_has_the_work(Project(folder))


def test_a_bad_or_replaced_image_is_named_and_its_masks_stay(folder):
    work_on(project := Project(folder))
    project.close()
    original = (folder / "a.png").read_bytes()
    Image.new("L", (20, 30)).save(folder / "a.png")
    (folder / "c.jpg").write_text("no image")
    (project := Project(folder)).close()
    assert [
        name in text for name, text in zip(("a.png", "c.jpg"), project.skipped, strict=True)
    ] == [True, True]
    (folder / "a.png").write_bytes(original)
    assert_has_the_work(Project(folder))


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), (json.dumps({"format_version": 2}), "Upgrade")]
)
def test_an_unusable_manifest_is_explained_and_left_alone(folder, text, message):
    Project(folder).close()
    (file := folder / "fewshot-project" / "project.json").write_text(text)
    with pytest.raises(FewshotError, match=message):
        Project(folder)
    assert file.read_text() == text


def test_a_mask_from_another_project_is_accepted(folder, tmp_path):
    shutil.copytree(folder, other := tmp_path / "other")
    work_on(project := Project(other))
    project.close()
    Project(folder).close()
    shutil.copytree(other / "fewshot-project" / "masks", folder / "fewshot-project" / "masks")
    assert [record.state for sheet in Project(folder).sheets for record in sheet.records] == [
        "accepted",
        "new",
        "accepted",
    ]


def test_format_version_1_opens_with_the_masks_of_a_tiff_s_first_series(folder):
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / "project-format-1", folder / "fewshot-project"
    )
    tifffile.imwrite(
        folder / "b.tif",
        first := tifffile.imread(folder / "b.tif"),
        append=True,
        photometric="minisblack",
    )
    manifest = json.loads((file := folder / "fewshot-project" / "project.json").read_text())
    manifest["images"]["b.tif"]["file_size"] = (folder / "b.tif").stat().st_size
    file.write_text(json.dumps(manifest))
    assert_has_the_work(project := Project(folder))
    np.testing.assert_array_equal(project.sheets[1].read().array, first)
