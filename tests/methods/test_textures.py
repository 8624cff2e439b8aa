"""The methods learn a class that differs from its ground in texture alone."""

import numpy as np
import pytest
from support import QUICK_BY_METHOD, iou, textures

from napari_fewshot import fit


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_solves_the_textures(seed):
    image, mask = textures(seed)
    assert image[mask].mean() == pytest.approx(image[~mask].mean(), abs=0.5)
    assert image[mask].std() == pytest.approx(image[~mask].std(), abs=0.5)
    brighter = [iou(image >= level, mask) for level in range(256)]
    darker = [iou(image <= level, mask) for level in range(256)]
    iou_of_marking_everything = mask.mean()
    assert max(brighter + darker) < iou_of_marking_everything + 0.01 < 0.3


# CPS often prompts SAM into a single stone or brick.
@pytest.mark.parametrize(("method", "floor"), [("probe", 0.88), ("mpa", 0.85), ("cps", 0.45)])
def test_one_reference_teaches_a_texture(method, floor):
    segmenter = fit([textures(0)], method, **QUICK_BY_METHOD[method])
    targets = [textures(seed) for seed in (1, 2, 3)]
    assert np.mean([iou(segmenter.predict(image), mask) for image, mask in targets]) > floor
