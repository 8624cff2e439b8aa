import numpy as np
import pytest
import torch
from PIL import Image
from support import QUICK_PROBE, iou, scene, textures

from napari_fewshot import fit, load
from napari_fewshot.features.device import choose_device
from napari_fewshot.features.sam import Sam
from napari_fewshot.io.archive import read_archive
from napari_fewshot.methods.probe.edges import refine_edges


def spots(seed, count):
    """Discs far smaller than a patch, on noise."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices((224, 224))
    mask = np.zeros((224, 224), bool)
    for row, column in random.integers(8, 216, (count, 2)):
        mask |= np.hypot(rows - row, columns - column) < 4
    return (random.normal(200, 10, mask.shape) + 600 * mask).astype(np.uint16), mask


@pytest.mark.parametrize("shots", [1, 9])
def test_edges_are_sharper_than_the_patches_for_each_class(shots):
    image, truth = scene(20)
    found = fit([scene(seed) for seed in range(shots)], "probe", **QUICK_PROBE).predict(image)
    assert min(iou(found == value, truth == value) for value in (3, 300)) > 0.93


def test_small_spots_are_found_and_a_plane_of_noise_stays_empty():
    (image, truth), (noise, _) = spots(1, 20), spots(2, 0)
    found = fit([spots(0, 20)], "probe", **QUICK_PROBE).predict(np.stack([image, noise]))
    assert iou(found[0], truth) > 0.75
    assert not found[1].any()


def test_scribbles_are_enough():
    image, labels = textures(0)
    target, truth = textures(1)
    scribbled = np.ma.masked_array(labels, mask=np.indices(labels.shape)[0] % 24 > 1)
    assert iou(fit([(image, scribbled)], "probe", **QUICK_PROBE).predict(target), truth) > 0.85


def test_the_result_repeats():
    first, second = (fit([scene(0)], "probe", **QUICK_PROBE).predict(scene(1)[0]) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_real_nuclei_are_pixel_sharp_from_one_reference(test_data):
    folder = test_data / "data" / "nuclei"
    files = sorted((folder / "masks").iterdir())[:4]
    images = np.stack(
        [Image.open(next((folder / "images").glob(f"{file.stem}.*"))) for file in files]
    )
    masks = np.stack([Image.open(file) for file in files])
    assert iou(fit([(images[0], masks[0])], "probe").predict(images[1:]), masks[1:]) > 0.78


def test_the_references_choose_the_scale_and_a_saved_segmenter_keeps_it(tmp_path):
    for reference, side in ((scene(0), 336), (spots(0, 20), 448)):
        segmenter = fit([reference], device="cpu")
        segmenter.save(tmp_path / "saved.fewshot")
        assert read_archive(tmp_path / "saved.fewshot")[1]["side"] == side
        np.testing.assert_array_equal(
            load(tmp_path / "saved.fewshot").predict(reference[0]), segmenter.predict(reference[0])
        )


def test_sam_sharpens_a_rough_edge_and_invents_nothing():
    image, labels = scene(0, (128, 128))
    sam = Sam("facebook/sam2.1-hiera-tiny", 512, choose_device("cpu"))
    rough = torch.from_numpy(np.where(np.roll(labels == 3, 3, 0), 0.1, -0.1)).float()
    (embedding,) = sam.encode([image])
    assert iou(refine_edges(rough, sam, embedding), labels == 3) > iou(rough, labels == 3) + 0.05
    assert (refine_edges(-rough.abs(), sam, embedding) < 0).all()


def test_the_best_preset_runs_with_sam():
    small = {
        "backbone": "facebook/dinov2-with-registers-small",
        "sam": "facebook/sam2.1-hiera-tiny",
    }
    segmenter = fit([textures(0)], **QUICK_PROBE | small | {"preset": "best"})
    assert segmenter.settings["edges"] == "sam"
    image, truth = textures(1)
    assert iou(segmenter.predict(image), truth) > 0.88
