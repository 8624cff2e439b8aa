import numpy as np
import pytest
from support import QUICK, as_reference, as_tile, iou, scene

from napari_fewshot.features.device import choose_device
from napari_fewshot.methods.cps.model import CpsModel
from napari_fewshot.methods.cps.settings import CpsSettings


@pytest.fixture
def score_second_coin(coin_sample):
    stack, labels = coin_sample

    def score(known=None, **options):
        settings = CpsSettings.checked(QUICK | options)
        device = choose_device("cpu")
        learned = CpsModel.learn(settings, device, [as_reference(stack[0], labels[0], known)])
        return CpsModel(settings, device, learned).score([as_tile(stack[1])])[0]

    return score


def test_each_stage_can_be_switched_off(score_second_coin):
    dense = score_second_coin(prune=False, sparsify=False, refine=False)
    np.testing.assert_array_equal(dense.points["kept"], dense.points["matched"])
    pruned = score_second_coin(sparsify=False)
    assert 0 < len(pruned.points["kept"]) < len(dense.points["kept"])
    assert len(score_second_coin(densities=1).points["kept"]) == 1
    without_negatives = score_second_coin(negatives=False)
    assert len(without_negatives.points["matched"]) > len(dense.points["matched"])
    refined = score_second_coin(prune=False, sparsify=False, refine_radius=0.1)
    assert 0.9 < iou(refined.logits, dense.logits) < 1


def test_the_prompts_lie_on_the_object(score_second_coin):
    from_centre = score_second_coin().points["kept"] - 0.5
    assert np.linalg.norm(from_centre, axis=1).max() < 80 / 256


def test_unknown_pixels_are_not_taken_for_background(score_second_coin):
    left_half = np.indices((256, 256))[1] <= 128
    assert iou(score_second_coin(known=left_half).logits, score_second_coin().logits) > 0.9


@pytest.mark.parametrize("threshold", [0.25, 0.01])
def test_an_absent_class_stays_absent_at_a_low_threshold(scene_segmenter, threshold):
    image, labels = scene(1)
    square = labels == 300
    image[square] = np.random.default_rng(0).normal(60, 4, (square.sum(), 3))
    found = scene_segmenter.adjusted(threshold=threshold).predict(image)
    assert not (found == 300).any()
    assert (found[labels == 3] == 3).mean() > 0.9
