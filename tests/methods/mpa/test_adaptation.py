import numpy as np
import pytest
import torch
from PIL import Image
from support import QUICK_MPA, iou, scene, textures

from napari_fewshot import FewshotError, fit, watch
from napari_fewshot.features import device
from napari_fewshot.features.cache import embeddings
from napari_fewshot.io.archive import read_archive

SMALL_RESNET = {"preset": "paper", "device": "cpu", "size": 96}


@pytest.fixture
def learned(tmp_path):
    def arrays(references=None, **options):
        fit(references or [scene(0)], "mpa", **options).save(tmp_path / "saved")
        return np.concatenate(
            [array.ravel() for _, array in sorted(read_archive(tmp_path / "saved")[1].items())]
        )

    return arrays


@pytest.mark.parametrize(
    "options",
    [{"preset": "light", "size": 224}, {"preset": "paper", "size": 160, "max_views": 2}],
    ids=["light", "paper"],
)
def test_adapting_raises_iou_on_x_rays_that_it_never_saw(test_data, options):
    folder = test_data / "data" / "lung"
    files = sorted((folder / "masks").iterdir())[:7]
    images = np.stack(
        [Image.open(next((folder / "images").glob(f"{file.stem}.*"))) for file in files]
    )
    masks = np.stack([Image.open(file) for file in files])
    before, after = (
        iou(
            fit([(images[0], masks[0])], "mpa", steps=steps, **options).predict(images[1:]),
            masks[1:],
        )
        for steps in (0, 25)
    )
    assert after > before + 0.03


def test_one_adaptation_serves_all_classes_from_references_that_differ():
    references = [scene(seed) for seed in range(7)]
    for number, (image, labels) in enumerate(references):
        absent = labels == (3, 300)[number % 2]
        image[absent], labels[absent] = 60, 0
    image, truth = scene(8)
    found = fit(references, "mpa", **QUICK_MPA).predict(image)
    assert min(iou(found == value, truth == value) for value in (3, 300)) > 0.7


@pytest.mark.parametrize(
    "options", [QUICK_MPA, SMALL_RESNET | {"steps": 3}], ids=["light", "paper"]
)
def test_a_seed_repeats_and_the_shared_weights_stay(learned, options):
    untrained = learned(**options | {"steps": 0})
    first = learned(**options | {"patience": 1})
    embeddings.clear()
    with torch.no_grad():
        np.testing.assert_array_equal(learned(**options | {"patience": 1}), first)
    np.testing.assert_array_equal(learned(**options | {"steps": 0}), untrained)
    assert not np.array_equal(first, untrained)


def test_each_switch_changes_what_is_learned(learned, monkeypatch):
    monkeypatch.setattr(
        "napari_fewshot.methods.mpa.views._MIN_PROGRESS", 1
    )  # So that every step adds a view.
    switches = [
        {},
        {"seed": 1},
        {"sequential": False},
        {"reverse": False},
        {"multi_view": False},
        {"max_views": 1},
    ]
    switches += [{"augmentation": "simple"}, {"augmentation": "replacement"}]
    results = {
        learned(**QUICK_MPA | {"steps": 5, "patience": 1} | switch).tobytes() for switch in switches
    }
    assert len(results) == len(switches)


def test_finishing_early_keeps_what_was_learned(learned):
    seen = []
    with watch(seen.append, finish_early=lambda: seen[-1].done == 4):
        stopped = learned(**QUICK_MPA)
    assert set(seen[-1].figures) == {"loss", "score", "views"}
    np.testing.assert_array_equal(stopped, learned(**QUICK_MPA | {"steps": 4}))


@pytest.mark.parametrize(
    "options",
    [QUICK_MPA | {"learning_rate": 1e30}, SMALL_RESNET | {"learning_rate": 1e3, "steps": 6}],
)
def test_a_diverged_run_is_explained(options):
    with pytest.raises(FewshotError, match=r"diverged.*learning_rate below"):
        fit([scene(0)], "mpa", **options)


def test_the_resnet_has_no_last_relu_and_frozen_batch_norms(tmp_path):
    fit([scene(0)], "mpa", steps=0, **SMALL_RESNET).save(tmp_path / "saved")
    arrays = read_archive(tmp_path / "saved")[1]
    assert arrays["prototypes"].shape == (2, 2, 1024)
    assert arrays["prototypes"].min() < 0
    assert not any("bn" in name for name in arrays)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
def test_adapting_improves_on_a_texture_in_every_precision(monkeypatch, precision):
    cpu = device.Device(torch.device("cpu"), "CPU", precision, batch_size=4)
    monkeypatch.setattr(device, "choose_device", lambda _: cpu)
    image, truth = textures(2)
    unadapted = fit([textures(0)], "mpa", **QUICK_MPA | {"steps": 0})
    adapted = fit([textures(0)], "mpa", **QUICK_MPA)
    assert iou(adapted.predict(image), truth) > iou(unadapted.predict(image), truth) + 0.04
