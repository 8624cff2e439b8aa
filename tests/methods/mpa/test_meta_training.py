import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from support import as_reference, scene

from napari_fewshot import FewshotError
from napari_fewshot.features.device import choose_device
from napari_fewshot.features.weights import find_weights, pinned_digest
from napari_fewshot.io.archive import read_archive, write_archive
from napari_fewshot.methods.mpa.meta_training import BATCH, meta_train, starting_network
from napari_fewshot.methods.mpa.settings import MpaSettings

SETTINGS = MpaSettings(size=56, steps=1)
CPU = choose_device("cpu")


@pytest.fixture
def start(tmp_path):
    batch = [as_reference(*scene(seed)) for seed in range(2 * BATCH)]
    meta_train(SETTINGS, CPU, [batch], tmp_path / "start")
    return tmp_path / "start"


@pytest.fixture
def copied_backbone(tmp_path):
    original = find_weights(SETTINGS.backbone).path
    return shutil.copytree(original, tmp_path / "dinov2-with-registers-small")


def assert_starts_from(start, backbone):
    network = starting_network(MpaSettings(start=start, backbone=str(backbone)), CPU)
    _, stored = read_archive(start)
    np.testing.assert_array_equal(network.head_weights()["head.weight"], stored["head.weight"])


def test_a_start_takes_a_copy_of_its_weights_and_refuses_others(start, copied_backbone):
    header, _ = read_archive(start)
    assert header["weights"] == pinned_digest(SETTINGS.backbone)
    assert_starts_from(start, copied_backbone)

    tensors = load_file(copied_backbone / "model.safetensors")
    changed = {name: -tensor for name, tensor in tensors.items()}
    save_file(changed, copied_backbone / "model.safetensors")
    with pytest.raises(FewshotError, match="pretrained on other weights"):
        assert_starts_from(start, copied_backbone)


def test_a_start_that_does_not_name_its_weights_loads(start):
    header, arrays = read_archive(start)
    del header["weights"]
    write_archive(start, header, arrays)
    assert_starts_from(start, SETTINGS.backbone)
