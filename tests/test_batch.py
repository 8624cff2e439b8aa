import csv
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile
from distributed import LocalCluster
from PIL import Image
from support import scene

from napari_fewshot import FewshotError, fit
from napari_fewshot.batch.inputs import find_inputs
from napari_fewshot.batch.run import FolderRun
from napari_fewshot.io.reading import read_labels


@pytest.fixture(scope="module")
def segmenter():
    return fit([scene(0)], size=168, device="cpu")


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(1, 13):
        Image.fromarray(scene(number)[0]).save(tmp_path / "in" / f"img{number}.png")
    return find_inputs([tmp_path / "in"])


def statuses(segmenter, files, output):
    return [outcome.status for outcome in FolderRun(segmenter, output).segment(files)]


def test_a_killed_run_resumes(segmenter, files, tmp_path):
    segmenter.save(tmp_path / "model")
    command = [
        sys.executable,
        *["-m", "napari_fewshot", "segment", "in", "--model", "model", "-o", "out"],
    ]
    with subprocess.Popen([*command, "--device", "cpu"], cwd=tmp_path) as run:
        while len(list(tmp_path.glob("out/img*.png"))) < 3 and run.poll() is None:
            time.sleep(0.002)
        run.kill()
    finished = len([read_labels(file) for file in tmp_path.glob("out/img*.png")])
    assert 3 <= finished < 12
    assert sorted(statuses(segmenter, files, tmp_path / "out")) == ["already done"] * finished + [
        "written"
    ] * (12 - finished)


def test_another_segmenter_or_a_changed_input_is_redone_and_a_correction_never(
    segmenter, files, tmp_path
):
    statuses(segmenter, files := files[:3], output := tmp_path / "out")
    Image.fromarray(scene(50)[0]).save(files[0])
    Image.new("L", (128, 96), 9).save(output / "img2.png")
    assert statuses(segmenter, files, output) == ["written", "kept", "already done"]
    assert statuses(fit([scene(1)], size=168, device="cpu"), files, output) == [
        "written",
        "kept",
        "written",
    ]
    assert (read_labels(output / "img2.png") == 9).all()


def test_a_run_leaves_a_table_and_a_contact_sheet(segmenter, files, tmp_path):
    files[1].write_text("no image")
    statuses(segmenter, files[:3], output := tmp_path / "out")
    first, bad, _ = csv.DictReader(
        (output / "fewshot-results.csv").read_text("utf-8-sig").splitlines()
    )
    assert float(first["area_300"]) == np.count_nonzero(read_labels(output / "img1.png") == 300)
    assert (first["tiling"], bad["status"], "img2.png" in bad["error"]) == ("whole", "failed", True)
    assert 0 < float(first["doubt"]) < 1
    with Image.open(output / "fewshot-contact-sheet.jpg") as sheet:
        assert sheet.width == 2 * 224


def test_a_cluster_that_loses_a_worker_gives_the_masks_of_one_process(segmenter, files, tmp_path):
    tifffile.imwrite(mosaic := tmp_path / "in" / "mosaic.tif", np.tile(scene(3)[0], (8, 2, 1)))
    tifffile.imwrite(
        stack := tmp_path / "in" / "stack.tif", np.stack([scene(seed)[0] for seed in range(10)])
    )
    files += [mosaic, stack]
    outcomes = []
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victim = cluster.workers[0].pid
        for outcome in FolderRun(
            segmenter, tmp_path / "far", scheduler=cluster.scheduler_address
        ).segment(files):
            outcomes.append(outcome)
            if len(outcomes) == 2:
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert cluster.workers[0].pid != victim
    assert outcomes[-2].tiling == "96 x 128"
    for far, near in zip(
        outcomes, FolderRun(segmenter, tmp_path / "near").segment(files), strict=True
    ):
        np.testing.assert_array_equal(read_labels(far.result), read_labels(near.result))


def test_a_bad_scheduler_address_is_explained(segmenter, files, tmp_path):
    with pytest.raises(FewshotError, match="Cannot reach the scheduler"):
        list(FolderRun(segmenter, tmp_path / "out", scheduler="nonsense://").segment(files))
