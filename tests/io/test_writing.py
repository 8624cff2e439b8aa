import os

import numpy as np
import pytest

from napari_fewshot import FewshotError
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.io.writing import MASK_SUFFIXES, write_labels


@pytest.mark.parametrize(("name", "value"), [("a.png", 7), ("a.png", 300), ("a.tif", 70_000)])
def test_values_are_kept(tmp_path, name, value):
    labels = np.eye(8, dtype=np.min_scalar_type(value)) * value
    write_labels(tmp_path / name, labels)
    np.testing.assert_array_equal(read_labels(tmp_path / name), labels)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(FewshotError, match="No space left"):
        write_atomically(tmp_path / "file", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


SPACINGS = {"t": 2.0, "z": 3e-6, "y": 5e-7, "x": 2.5e-7, "q": None}


@pytest.mark.parametrize("suffix", [suffix for suffix in MASK_SUFFIXES if suffix != ".png"])
@pytest.mark.parametrize("names", ["yx", "zyx", "tyx", "tzyx", "qyx", "qqyx", "qzyx", "qqqyx"])
@pytest.mark.parametrize("highest", [200, 70_000])
def test_any_stack_is_read_back_equal_and_with_its_spacing(tmp_path, suffix, names, highest):
    shape = (2, 4, 3, 6, 7)[-len(names) :]
    labels = np.random.default_rng(0).integers(0, highest, shape, np.min_scalar_type(highest))
    axes = tuple(Axis(name, SPACINGS[name]) for name in names)
    path = tmp_path / f"mask{suffix}"
    write_labels(path, labels, Image((labels,), axes))

    np.testing.assert_array_equal(read_labels(path).squeeze(), labels)
    written = dict(open_image(path).axes)
    checked = set(names) - {"q"}
    if names == "tyx" and ".nii" in suffix:  # NIfTI has time only on a fourth axis.
        checked.remove("t")
    for name in checked:
        assert written[name] == pytest.approx(SPACINGS[name], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("a.png", np.ones((2, 8, 8), np.uint8), "one plane"),
        ("a.png", np.full((8, 8), 70_000), "past 65,535"),
        ("a.jpg", np.ones((8, 8), np.uint8), r"can be saved as \.tif"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_stays(
    tmp_path, name, labels, message
):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(FewshotError, match=message):
        write_labels(tmp_path / name, labels)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
