import pickle

import numpy as np
import pytest
from safetensors.numpy import save

from napari_fewshot import FewshotError, load
from napari_fewshot.io.archive import write_archive


class RunsCode:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled",)


DAMAGE = {
    "truncated": (lambda good: good[:-10], "damaged"),
    "empty": (lambda good: b"", "damaged"),
    "one byte changed": (lambda good: good[:-1] + b"x", "checksum"),
    "pickle": (lambda good: pickle.dumps(RunsCode()), "not a napari-fewshot file"),
    "other safetensors": (lambda good: save({"a": np.ones(2)}), "not a napari-fewshot file"),
    "newer": (lambda good: save({}, {"napari_fewshot_format": "99"}), "Upgrade"),
    "not a segmenter": (lambda good: good, "not a segmenter"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=list(DAMAGE))
def test_a_damaged_or_foreign_file_is_explained(tmp_path, damage, message):
    file = tmp_path / "a.fewshot"
    write_archive(file, {"some": "header"}, {"a": np.ones(100)})
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(FewshotError, match=message):
        load(file)
