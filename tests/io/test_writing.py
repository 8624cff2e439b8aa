import os

import numpy as np
import pytest

from napari_fewshot import FewshotError
from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.reading import read_labels
from napari_fewshot.io.writing import write_labels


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
