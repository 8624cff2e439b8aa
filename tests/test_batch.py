import csv
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from distributed import LocalCluster
from PIL import Image
from support import QUICK_PROBE, iou, only_planes, organs, scene

from napari_fewshot import FewshotError, fit, segment_files
from napari_fewshot.batch.inputs import find_inputs
from napari_fewshot.batch.run import FolderRun
from napari_fewshot.cli import main
from napari_fewshot.io.reading import read_labels

SMALL = {"size": 112, "device": "cpu"}


@pytest.fixture(scope="module")
def segmenter():
    return fit([scene(0)], **SMALL)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write_photos(folder, seeds):
    folder.mkdir()
    files = [folder / f"img{number}.png" for number in range(1, len(seeds) + 1)]
    for file, seed in zip(files, seeds, strict=True):
        Image.fromarray(scene(seed)[0]).save(file)
    return files


@pytest.fixture
def files(tmp_path):
    return write_photos(tmp_path / "in", [1, 2, 3])


def statuses(*arguments, **options):
    return [outcome.status for outcome in segment_files(*arguments, **options)]


def table(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def measured(images, masks):
    file = masks.parent / "areas.csv"
    run = CliRunner().invoke(main, ["measure", str(images), "--masks", str(masks), "-o", str(file)])
    assert run.exit_code == 0, run.output
    return table(file)


def test_a_killed_run_resumes(segmenter, tmp_path, out):
    files = write_photos(tmp_path / "in", range(1, 13))
    segmenter.save(tmp_path / "model")
    arguments = ["segment", "in", "--model", "model", "-o", "out", "--device", "cpu"]
    with subprocess.Popen(
        [sys.executable, "-m", "napari_fewshot", *arguments], cwd=tmp_path
    ) as run:
        while len(list(out.glob("img*.png"))) < 3 and run.poll() is None:
            time.sleep(0.002)
        run.kill()
    finished = len([read_labels(file) for file in out.glob("img*.png")])
    assert 3 <= finished < 12
    expected = ["already done"] * finished + ["written"] * (12 - finished)
    assert statuses(segmenter, files, out) == expected


def test_another_segmenter_or_a_changed_input_is_redone_and_a_correction_never(
    segmenter, files, out
):
    statuses(segmenter, files, out)
    Image.fromarray(scene(50)[0]).save(files[0])
    Image.new("L", (128, 96), 9).save(out / "img2.png")
    assert statuses(segmenter, files, out) == ["written", "kept", "already done"]
    assert statuses(fit([scene(1)], **SMALL), files, out) == ["written", "kept", "written"]
    assert (read_labels(out / "img2.png") == 9).all()
    (out / "img2.png").unlink()
    assert statuses(segmenter, files[1], out) == ["written"]
    assert read_labels(out / "img2.png").max() == 300


def test_without_the_hidden_folder_every_result_is_kept(segmenter, files, out):
    statuses(segmenter, files, out)
    shutil.rmtree(out / ".fewshot")
    assert statuses(segmenter.adjusted(threshold=0.9), files, out) == ["kept"] * 3


def test_a_correction_is_never_passed_off_as_a_new_image_s(segmenter, files, out):
    statuses(segmenter, files, out)
    Image.new("L", (128, 96), 9).save(out / "img1.png")
    Image.fromarray(scene(50)[0]).save(files[0])
    outcome = segment_files(segmenter, files, out)[0]
    assert (outcome.status, "not the image that it was" in outcome.note) == ("written", True)
    np.testing.assert_array_equal(read_labels(outcome.result), segmenter.predict(files[0]))
    assert (read_labels(out / "img1 of an earlier image 1.png") == 9).all()


def test_a_correction_follows_its_image_to_a_new_name(segmenter, files, out):
    statuses(segmenter, files, out)
    Image.new("L", (128, 96), 9).save(out / "img1.png")
    renamed = files[0].rename(files[0].with_name("first.png"))
    assert statuses(segmenter, renamed, out) == ["kept"]
    assert (read_labels(out / "first.png") == 9).all()
    assert len(table(out / "fewshot-results.csv")) == 3


def test_two_days_with_equal_file_names_are_kept_apart(segmenter, tmp_path, out):
    days = [write_photos(tmp_path / f"day{seed}", [seed]) for seed in (1, 2)]
    for expected in ("written", "already done"):
        outcomes = [segment_files(segmenter, day, out)[0] for day in days]
        assert [outcome.status for outcome in outcomes] == [expected] * 2
    assert [outcome.result.name for outcome in outcomes] == ["img1.png", "day2_img1.png.png"]
    for outcome in outcomes:
        labels = segmenter.predict(outcome.source)
        np.testing.assert_array_equal(read_labels(outcome.result), labels)
        area = measured(outcome.source.parent, out)[0]["area"]
        assert float(area) == np.count_nonzero(labels == 3)


def test_a_new_neighbour_with_the_same_stem_does_not_take_a_correction(segmenter, files, out):
    photo = files[0].with_name("a.jpg")
    Image.fromarray(scene(1)[0]).save(photo)
    statuses(segmenter, photo, out)
    Image.new("L", (128, 96), 3).save(out / "a.png")
    Image.fromarray(scene(2)[0]).save(photo.with_suffix(".png"))
    first, second = segment_files(segmenter, photo.parent, out)[:2]
    assert (first.status, first.result.name) == ("kept", "a.png")
    assert (second.status, second.result.name) == ("written", "a.png.png")


WAYS_TO_SAVE = {
    "white": lambda mask: Image.fromarray((np.array(mask) > 0) * np.uint8(255)),
    "white in colour": lambda mask: Image.fromarray(np.array(mask) > 0).convert("RGB"),
    "colour": lambda mask: mask.convert("RGB"),
    "grey": lambda mask: mask.convert("L"),
}


@pytest.mark.parametrize(
    ("way", "classes"), [*((way, 1) for way in WAYS_TO_SAVE), ("colour", 2), ("grey", 2)]
)
def test_a_correction_has_its_own_area_however_it_is_saved(files, out, way, classes):
    image, truth = scene(0)
    segmenter = fit([(image, np.select([truth == 3, truth == 300], [1, classes]))], **SMALL)
    statuses(segmenter, files[0], out)
    with Image.open(out / "img1.png") as mask:
        mask.paste(1, (0, 0, 128, 5))
        WAYS_TO_SAVE[way](mask).save(out / "img1.png")
        areas = [np.count_nonzero(np.array(mask) == label + 1) for label in range(classes)]
    assert [float(row["area"]) for row in measured(files[0], out)] == areas
    assert statuses(segmenter, files[0], out) == ["kept"]
    (row,) = table(out / "fewshot-results.csv")
    assert [float(row[name]) for name in row if name.startswith("area")] == areas


def test_a_result_that_is_a_reference_s_labels_stays(segmenter, files, out):
    statuses(segmenter, files, out)
    before = (out / "img2.png").read_bytes()
    from_result = fit([(files[1], out / "img2.png")], **SMALL).adjusted(threshold=0.9)
    assert statuses(from_result, files, out) == ["written", "kept", "written"]
    assert (out / "img2.png").read_bytes() == before


def test_the_table_covers_the_folder_and_one_with_the_user_s_notes_stays(segmenter, files, out):
    statuses(segmenter, files, out)
    Image.new("L", (128, 96), 3).save(out / "img3.png")
    statuses(segmenter.adjusted(threshold=0.9), files[1], out)
    file = out / "fewshot-results.csv"
    rows = table(file)
    assert [row["status"] for row in rows] == ["already done", "written", "kept"]
    assert float(rows[2]["area_3"]) == 96 * 128
    file.write_bytes(annotated := file.read_bytes() + b"checked on Monday\n")
    for _ in range(2):
        statuses(segmenter, files, out)
    assert file.read_bytes() == annotated
    assert len(table(out / "fewshot-results 2.csv")) == 3
    assert len(list(out.glob("*.csv"))) == 2


def test_a_run_leaves_a_table_and_a_contact_sheet(segmenter, files, out):
    files[1].write_text("no image")
    statuses(segmenter, [*files, files[0].with_name("missing.png")], out)
    first, bad, _, missing = table(out / "fewshot-results.csv")
    assert float(first["area_300"]) == np.count_nonzero(read_labels(out / "img1.png") == 300)
    assert (first["tiling"], bad["status"], missing["status"]) == ("whole", "failed", "failed")
    assert "img2.png" in bad["error"]
    assert 0 < float(first["doubt"]) < 1
    with Image.open(out / "fewshot-contact-sheet.jpg") as sheet:
        assert sheet.width == 2 * 224


def test_a_second_run_into_a_folder_is_refused_while_the_first_goes_on(segmenter, files, out):
    first = FolderRun(segmenter, out).segment(find_inputs(files).sources)
    next(first)
    with pytest.raises(FewshotError, match="another run is writing"):
        segment_files(segmenter, files, out)
    assert [outcome.status for outcome in first] == ["written"] * 2


def test_a_mask_corrected_while_its_image_is_redone_is_kept(segmenter, files, out, monkeypatch):
    statuses(segmenter, files[0], out)
    model = segmenter.predictor.model
    score = model.score

    def correct_and_score(tiles):
        Image.new("L", (128, 96), 3).save(out / "img1.png")
        return score(tiles)

    monkeypatch.setattr(model, "score", correct_and_score)
    assert statuses(segmenter.adjusted(threshold=0.9), files[0], out) == ["kept"]
    assert (read_labels(out / "img1.png") == 3).all()


def test_a_cluster_that_loses_a_worker_gives_the_masks_of_one_process(segmenter, tmp_path):
    files = write_photos(tmp_path / "in", range(1, 13))
    files += [tmp_path / "in" / "mosaic.tif", tmp_path / "in" / "stack.tif"]
    tifffile.imwrite(files[-2], np.tile(scene(3)[0], (12, 2, 1)))
    tifffile.imwrite(files[-1], np.stack([scene(seed)[0] for seed in range(10)]))
    outcomes = []
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        victim = cluster.workers[0].pid
        run = FolderRun(segmenter, tmp_path / "far", scheduler=cluster.scheduler_address)
        for outcome in run.segment(find_inputs(files).sources):
            outcomes.append(outcome)
            if len(outcomes) == 2:
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert cluster.workers[0].pid != victim
    assert outcomes[-2].tile_shape == (96, 128)
    for far, near in zip(outcomes, segment_files(segmenter, files, tmp_path / "near"), strict=True):
        np.testing.assert_array_equal(read_labels(far.result), read_labels(near.result))


def test_a_cluster_follows_a_stack_as_one_process_does(tmp_path):
    volume, organ, _ = organs(0)
    tifffile.imwrite(tmp_path / "scan.tif", volume)
    follower = fit([(volume, only_planes(organ, 7))], **QUICK_PROBE)
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **local) as cluster:
        (far,) = segment_files(
            follower, tmp_path / "scan.tif", tmp_path / "far", scheduler=cluster.scheduler_address
        )
    np.testing.assert_array_equal(read_labels(far.result), follower.predict(volume))
    assert iou(read_labels(far.result), organ) > 0.85


def test_a_bad_scheduler_address_is_explained(segmenter, files, out):
    with pytest.raises(FewshotError, match="Cannot reach the scheduler"):
        segment_files(segmenter, files, out, scheduler="nonsense://")
