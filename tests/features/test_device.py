import dataclasses

import numpy as np
import pytest
import torch
from support import QUICK, iou, scene

from napari_fewshot import FewshotError, fit
from napari_fewshot.features import device
from napari_fewshot.features.sam import Sam


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_absent_cuda_is_explained():
    with pytest.raises(FewshotError, match="CUDA was asked for"):
        fit([scene(0)], device="cuda")


@pytest.mark.parametrize(("has_mps", "expected"), [(True, "MPS"), (False, "CPU")])
def test_auto_prefers_mps_to_the_cpu(monkeypatch, has_mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert device.choose_device("auto").description == expected


def test_the_batch_shrinks_until_it_fits():
    def double(batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return [2 * each for each in batch]

    sizes = []
    assert list(device.in_batches(double, [1, 2, 3, 4, 5], 4)) == [2, 4, 6, 8, 10]
    assert sizes == [4, 2, 2, 1]


def test_running_out_of_memory_is_explained_and_the_next_run_works(scene_segmenter, monkeypatch):
    def exhausted(*_):
        raise RuntimeError("MPS backend out of memory")

    image, truth = scene(30)
    with monkeypatch.context() as patch:
        patch.setattr(Sam, "forward", exhausted)
        with pytest.raises(FewshotError, match="ran out of memory"):
            scene_segmenter.predict(image)
    assert iou(scene_segmenter.predict(image), truth) > 0.85


def test_batches_give_the_masks_of_single_planes(scene_segmenter, monkeypatch):
    stack = np.stack([scene(31)[0], np.zeros_like(scene(0)[0]), scene(32)[0]])
    batching = dataclasses.replace(device.choose_device("cpu"), batch_size=4)
    monkeypatch.setattr(device, "choose_device", lambda _: batching)
    found = fit([scene(0)], "cps", **QUICK).predict(stack)
    assert min(iou(found[0], scene(31)[1]), iou(found[2], scene(32)[1])) > 0.85
    np.testing.assert_array_equal(found, scene_segmenter.predict(stack))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(scene_segmenter):
    stack = np.stack([scene(seed)[0] for seed in range(1, 7)])
    on_cuda = fit([scene(0)], "cps", **QUICK | {"device": "cuda"})
    assert iou(on_cuda.predict(stack), scene_segmenter.predict(stack)) > 0.97


def test_reduced_precision_gives_nearly_the_same_mask(scene_segmenter, monkeypatch):
    reduced = dataclasses.replace(device.choose_device("cpu"), precision=torch.bfloat16)
    monkeypatch.setattr(device, "choose_device", lambda _: reduced)
    assert (
        iou(
            fit([scene(0)], "cps", **QUICK).predict(scene(1)[0]),
            scene_segmenter.predict(scene(1)[0]),
        )
        > 0.95
    )
