"""A full disk, a read-only folder, a kill during a write, and files that were damaged since."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import scene
from work import predict, shown, states, stroke

from napari_fewshot import FewshotError, fit, load, segment_files
from napari_fewshot.cli import main
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.io.writing import write_labels
from napari_fewshot.session.project import Project

resource = pytest.importorskip("resource")

IMAGE, TRUTH = scene(0)
NOISE = np.random.default_rng(0).integers(0, 3, TRUTH.shape, np.uint8)
STRIPE = np.indices(TRUTH.shape)[0] < 10
FIXTURES = Path(__file__).parent / "fixtures"


@contextmanager
def room_for(size):
    """Have the system refuse writes past this size, as a full disk does, also to C libraries."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def write_image(path):
    if path.name == "geo.tif":
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
        with rasterio.open(
            path, "w", driver="GTiff", height=96, width=128, count=1, dtype="uint8", **place
        ) as file:
            file.write(IMAGE[..., 0], 1)
    elif path.suffix == ".zarr":
        pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
        zarr.create_group(path, attributes={"multiscales": [pyramid]}).create_array(
            "0", data=IMAGE[..., 0]
        )
    elif path.suffix == ".gz":
        nibabel.Nifti1Image(IMAGE[..., 0].T, np.eye(4)).to_filename(path)
    else:
        tifffile.imwrite(path, IMAGE) if path.suffix == ".tif" else Image.fromarray(IMAGE).save(
            path
        )
    return open_image(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "geo.tif", "a.nii.gz", "a.zarr"])
def test_a_full_disk_leaves_the_old_result_whole(tmp_path, name):
    image, result = write_image(tmp_path / name), tmp_path / "out" / name
    write_labels(result, NOISE, image)
    largest = max(file.stat().st_size for file in result.parent.rglob("*") if file.is_file())
    for size in (largest // 2, largest - 60):
        with room_for(size), pytest.raises(FewshotError, match="Cannot write"):
            write_labels(result, NOISE[::-1], image)
        np.testing.assert_array_equal(read_labels(result), NOISE)
        assert list(result.parent.iterdir()) == [result]


def test_a_run_on_a_full_disk_says_so_and_the_next_finishes(tmp_path):
    write_image(tmp_path / "a.png")
    segmenter = fit([(IMAGE, TRUTH)], size=112, device="cpu")
    with room_for(50), pytest.raises(FewshotError, match="Cannot write"):
        segment_files(segmenter, tmp_path, tmp_path / "out")
    assert [each.status for each in segment_files(segmenter, tmp_path, tmp_path / "out")] == [
        "written"
    ]


def test_a_project_on_a_full_disk_stays_open_until_it_is_saved(tmp_path):
    write_image(tmp_path / "a.png")
    project = Project(tmp_path)
    with room_for(50):
        stroke(project.annotations[0], STRIPE, 7)
        with pytest.raises(FewshotError, match="Not saved"):
            project.close()
    project.close()
    np.testing.assert_array_equal(shown(Project(tmp_path).annotations[0]), STRIPE * 7)


def test_a_folder_that_cannot_take_the_new_one_s_place_is_put_back(tmp_path, monkeypatch):
    write_image(path := tmp_path / "a.zarr")
    rename = Path.replace
    with pytest.raises(FewshotError, match="in use"), replacing(path) as draft:  # noqa: PT012
        draft.mkdir()

        def refuse_the_draft(source, target):
            if source == draft:
                raise PermissionError(13, "in use")
            return rename(source, target)

        monkeypatch.setattr(Path, "replace", refuse_the_draft)
    np.testing.assert_array_equal(read_labels(path), IMAGE[..., 0])


@pytest.fixture
def read_only():
    with tempfile.TemporaryDirectory() as name:
        write_image(Path(name, "a.png"))
        Path(name).chmod(0o555)
        yield Path(name)


@contextmanager
def as_ordinary_user():
    """The superuser may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(
    "command", ["segment {0} -o {0}/out", "segment {0} -o {0}", "fit -o {0}/a.fewshot"]
)
def test_a_read_only_folder_is_refused_before_the_work(read_only, command):
    with as_ordinary_user():
        result = CliRunner().invoke(
            main, [*command.format(read_only).split(), "-r", "unread.png", "unread.png"]
        )
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "Cannot write in" in result.stderr


def test_a_read_only_folder_is_no_project(read_only):
    with as_ordinary_user(), pytest.raises(FewshotError, match=r"Cannot write .*Permission denied"):
        Project(read_only)


KILLED_WHILE_SAVING = """
import os, signal, sys
from pathlib import Path
import numpy as np
from napari_fewshot.session.project import Project

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

project = Project(Path(sys.argv[1]))
store = project._store
if sys.argv[2] == "in the database":
    # With so small a cache, the pages of the unfinished transaction reach the file.
    store.database._connection.execute("PRAGMA cache_size = 1")
    store.database._connection.set_trace_callback(lambda sql: sql == "COMMIT" and die())
elif sys.argv[2] == "before the mask's checksum":
    store.provenance._record = die
else:
    os.fsync = die
annotation = project.annotations[0]
annotation.paint(annotation.image.plane(), np.indices((96, 128))[0] >= 90, 9)
project.close()
"""


@pytest.fixture
def worked_on(tmp_path):
    write_image(tmp_path / "a.png")
    Image.fromarray(IMAGE[::-1]).save(tmp_path / "b.png")
    project = Project(tmp_path)
    for annotation in project.annotations:
        predict(annotation, NOISE)
        stroke(annotation, STRIPE, 7)
    project.close()
    return tmp_path


@pytest.mark.parametrize("moment", ["in the database", "before the mask's checksum", "after it"])
def test_a_kill_during_a_write_loses_nothing_that_was_saved(worked_on, moment):
    run = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, worked_on, moment])
    assert run.returncode == -signal.SIGKILL
    expected = np.where(STRIPE, 7, NOISE)
    expected[90:] = NOISE[90:] if moment == "in the database" else 9
    project = Project(worked_on)
    np.testing.assert_array_equal(shown(project.annotations[0]), expected)
    np.testing.assert_array_equal(read_labels(project.layout.masks / "a.png.png"), expected)
    assert states(project.annotations) == ["edited"] * 2


@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_damaged_mask_is_named_and_left_alone_and_the_rest_opens(worked_on, kept):
    file = worked_on / "fewshot-project" / "masks" / "a.png.png"
    file.write_bytes(damaged := file.read_bytes()[: int(kept * file.stat().st_size)])
    project = Project(worked_on)
    project.close()
    assert (str(file) in project.skipped[0], file.read_bytes()) == (True, damaged)
    assert [annotation.name for annotation in project.annotations] == ["b.png"]
    file.unlink()
    restored = Project(worked_on).annotations[0]
    np.testing.assert_array_equal(shown(restored), np.where(STRIPE, 7, NOISE))


@given(
    at=st.integers(0, 2000) | st.integers(-2000, -1), bit=st.integers(0, 7), is_cut=st.booleans()
)
def test_a_segmenter_that_is_damaged_anywhere_is_refused(at, bit, is_cut):
    content = bytearray((FIXTURES / "probe-format-1.fewshot").read_bytes())
    content[at] ^= 1 << bit
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "a.fewshot")).write_bytes(content[:at] if is_cut else content)
        with pytest.raises(FewshotError, match=r"a\.fewshot"):
            load(file)
