import numpy as np
from support import QUICK, iou

from napari_fewshot import fit
from napari_fewshot.images.axes import Planes


def run(sample, **options):
    planes = Planes(sample[0][1])
    return next(
        fit([sample], "cps", **QUICK, **options).predictor.predict_planes(
            [planes], [(0, next(planes.indices()))]
        )
    )


def test_each_stage_can_be_switched_off(coin_sample):
    dense = run(coin_sample, prune=False, sparsify=False, refine=False)
    np.testing.assert_array_equal(dense.points["kept"], dense.points["matched"])
    assert 0 < len(run(coin_sample, sparsify=False).points["kept"]) < len(dense.points["kept"])
    assert len(run(coin_sample, densities=1).points["kept"]) == 1
    assert len(run(coin_sample, negatives=False).points["matched"]) > len(dense.points["matched"])
    assert (
        0.9
        < iou(run(coin_sample, prune=False, sparsify=False, refine_radius=0.1).labels, dense.labels)
        < 1
    )


def test_the_prompts_lie_on_the_object(coin_sample):
    result = run(coin_sample)
    assert np.linalg.norm(result.points["kept"] - 128, axis=1).max() < 80


def test_unknown_pixels_are_not_taken_for_background(coin_sample):
    stack, labels = coin_sample
    half_known = np.ma.masked_array(labels, mask=np.indices(labels.shape)[2] > 128)
    assert iou(run((stack, half_known)).labels, run(coin_sample).labels) > 0.9
