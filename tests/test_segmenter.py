import shutil
import subprocess
import sys

import dask.array as da
import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.numpy import load_file, save_file
from support import QUICK, QUICK_MPA, iou, scene
from torch.utils._python_dispatch import TorchDispatchMode

from napari_fewshot import CancelledError, FewshotError, fit, load, watch
from napari_fewshot.features.cache import embeddings
from napari_fewshot.features.weights import find_weights
from napari_fewshot.io.archive import write_archive
from napari_fewshot.io.writing import write_labels


def test_each_class_is_found_with_its_own_value(scene_segmenter):
    image, truth = scene(1)
    found = scene_segmenter.predict(image)
    assert found.dtype == np.uint16
    assert iou(found == 3, truth == 3) > 0.85
    assert iou(found == 300, truth == 300) > 0.85


def test_references_may_show_different_classes():
    (first, first_labels), (second, second_labels), (image, truth) = scene(0), scene(2), scene(1)
    first[first_labels == 300], second[second_labels == 3] = 60, 60
    references = [
        (first, first_labels * (first_labels == 3)),
        (second, second_labels * (second_labels == 300)),
    ]
    found = fit(references, "cps", **QUICK).predict(image)
    assert min(iou(found == value, truth == value) for value in (3, 300)) > 0.75


def test_each_picture_is_encoded_once_for_all_classes():
    embeddings.clear()
    before = embeddings.computed
    segmenter = fit([scene(0)], "cps", **QUICK)
    assert embeddings.computed - before == 2  # DINOv2 and SAM.
    segmenter.predict(np.stack([scene(1)[0], scene(1)[0], scene(0)[0]]))
    assert embeddings.computed - before == 4


def test_the_channel_axis_is_remembered(scene_segmenter):
    (image, labels), target = scene(0), scene(1)[0]
    expected = scene_segmenter.predict(target)
    channels_first = fit([(np.moveaxis(image, -1, 0), labels)], "cps", **QUICK)
    stack = np.stack([np.moveaxis(target, -1, 0)] * 3)
    np.testing.assert_array_equal(channels_first.predict(stack), [expected] * 3)
    np.testing.assert_array_equal(channels_first.predict(target, channel_axis=-1), expected)
    with pytest.raises(FewshotError, match="channel_axis"):
        channels_first.predict(target)


def test_a_dask_array_is_segmented_lazily(scene_segmenter):
    stack = np.stack([scene(seed)[0] for seed in (11, 12)])
    before = embeddings.computed
    lazy = scene_segmenter.predict(da.from_array(stack, chunks=(2, 50, 50, 1)))
    assert (lazy.shape, embeddings.computed) == (stack.shape[:-1], before)
    np.testing.assert_array_equal(lazy.compute(), scene_segmenter.predict(stack))


CONVERSIONS = {
    "uint16 in 100..900": lambda image: np.rint(image / 255 * 800 + 100).astype(np.uint16),
    "negative int16": lambda image: image.astype(np.int16) * 8 - 3000,
    "big-endian": lambda image: (image.astype(np.uint16) * 16).astype(">u2"),
    "float32 near 1e-4": lambda image: (image * 1e-6).astype(np.float32),
    "NaN": lambda image: np.where(np.indices(image.shape)[-1] == 0, np.nan, image),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=list(CONVERSIONS))
@pytest.mark.parametrize(("method", "options"), [("probe", {"size": 168}), ("cps", QUICK)])
def test_any_number_type_gives_the_mask_of_the_8_bit_picture(coin_sample, convert, method, options):
    stack, labels = coin_sample
    eight_bit = fit([(stack, labels)], method, **options)
    expected = eight_bit.predict(stack[1])
    assert (
        iou(fit([(convert(stack), labels)], method, **options).predict(convert(stack[1])), expected)
        > 0.99
    )
    assert iou(eight_bit.predict(convert(stack[1])), expected) > 0.99


def test_blank_planes_and_pixels_without_data_stay_empty(scene_segmenter):
    image, truth = scene(1)
    holed = image.astype(float)
    holed[:, :30] = np.nan
    found = scene_segmenter.predict(
        np.stack([holed, np.full_like(holed, 7), np.full_like(holed, np.nan)])
    )
    assert not found[1:].any()
    assert not found[0, :, :30].any()
    assert iou(found[0] == 300, truth == 300) > 0.85


def test_an_image_edited_in_place_is_encoded_again(scene_segmenter):
    image, (other, truth) = scene(1)[0], scene(3)
    scene_segmenter.predict(image)
    image[:] = other
    assert iou(scene_segmenter.predict(image), truth) > 0.85


@pytest.mark.parametrize(("method", "options"), [("cps", QUICK), ("mpa", QUICK_MPA | {"steps": 2})])
def test_no_float64_reaches_the_device(method, options):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            dtypes.update(
                value.dtype for value in (*args, result) if isinstance(value, torch.Tensor)
            )
            return result

    dtypes = set()
    image, labels = scene(4)
    fit([scene(0)], method, **options)  # Loading the networks is done on the CPU.
    with Recorder():
        fit([(image / 255, labels.astype(float))], method, **options).predict(scene(5)[0] / 255)
    assert torch.float32 in dtypes
    assert torch.float64 not in dtypes


def test_cancel_stops_inside_a_network(scene_segmenter):
    scene_segmenter.predict(scene(1)[0])
    answers, before = iter([False] * 10 + [True]), embeddings.computed
    with pytest.raises(CancelledError), watch(cancelled=lambda: next(answers)):
        scene_segmenter.predict(scene(20)[0])
    assert embeddings.computed == before


def test_saved_segmenters_give_the_same_masks_in_a_new_process(scene_segmenter, tmp_path):
    image = scene(1)[0]
    segmenters = {
        "probe": fit([scene(0)], "probe", device="cpu", size=168),
        "cps": scene_segmenter,
        "mpa-light": fit([scene(0)], "mpa", **QUICK_MPA),
        "mpa-paper": fit([scene(0)], "mpa", preset="paper", device="cpu", size=96, steps=2),
    }
    for name, segmenter in segmenters.items():
        segmenter.save(tmp_path / name)
    np.save(tmp_path / "image.npy", image)
    script = f"""
import numpy as np, napari_fewshot
for name in {list(segmenters)}:
    np.save(name, napari_fewshot.load(name, device="cpu").predict(np.load("image.npy")))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, segmenter in segmenters.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), segmenter.predict(image))


def test_loading_cannot_change_what_was_learned(scene_segmenter, tmp_path):
    scene_segmenter.save(tmp_path / "saved.fewshot")
    with pytest.raises(FewshotError, match="'dino_size' cannot be changed"):
        load(tmp_path / "saved.fewshot", dino_size=224)


@pytest.mark.parametrize(
    ("references", "method", "message"),
    [
        ([], "cps", "at least one"),
        (scene(0), "cps", "list of pairs"),
        ([scene(0)], "magic", "Choose from: "),
    ],
)
def test_bad_calls_are_explained(references, method, message):
    with pytest.raises(FewshotError, match=message):
        fit(references, method)


OTHER_FILES = {
    "photo.jpg": lambda path: PIL.Image.fromarray(scene(0)[0]).save(path),
    "mask.tif": lambda path: write_labels(path, scene(0)[1]),
    "mask.zarr": lambda path: write_labels(path, scene(0)[1]),
    "start.fewshot": lambda path: write_archive(path, {"start_for": "a"}, {"a": np.ones(3)}),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_saving_replaces_no_image_mask_or_pretrained_start(scene_segmenter, tmp_path, name):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    OTHER_FILES[name](tmp_path / name)
    before = contents()
    with pytest.raises(FewshotError, match="exists and is not a segmenter"):
        scene_segmenter.save(tmp_path / name)
    assert contents() == before


def test_saving_replaces_an_earlier_segmenter(scene_segmenter, tmp_path):
    scene_segmenter.save(tmp_path / "saved")
    scene_segmenter.adjusted(threshold=0.7).save(tmp_path / "saved")
    assert load(tmp_path / "saved", device="cpu").threshold == 0.7


def test_a_saved_segmenter_takes_the_same_weights_anywhere_and_no_others(tmp_path):
    usual = fit([scene(0)], device="cpu", size=112).settings["backbone"]
    backbone = shutil.copytree(find_weights(usual).path, tmp_path / "backbone")
    segmenter = fit([scene(0)], device="cpu", size=112, backbone=backbone)
    expected = segmenter.predict(scene(1)[0])
    segmenter.save(tmp_path / "saved")

    weights = load_file(backbone / "model.safetensors")
    weights[min(weights)] += 1
    (backbone / "model.safetensors").unlink()  # The copy may be read-only, or mapped.
    save_file(weights, backbone / "model.safetensors", {"format": "pt"})
    with pytest.raises(FewshotError, match=r"fitted with other weights.*Set 'backbone'"):
        load(tmp_path / "saved", device="cpu")
    moved = load(tmp_path / "saved", device="cpu", backbone=usual)
    np.testing.assert_array_equal(moved.predict(scene(1)[0]), expected)
