"""Segmenters of format 3 know their stack again, and give the masks that they gave."""

from pathlib import Path

import numpy as np
import torch
from support import iou, organs

from napari_fewshot import load

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_segmenter_follows_its_own_stack_and_searches_another(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # Recorded without bfloat16.
    recorded = np.load(FIXTURES / "format-3-results.npz")
    segmenter = load(FIXTURES / "organ-format-3.fewshot", device="cpu")
    volume, organ, _ = organs(0)
    own = segmenter.predict(volume)
    np.testing.assert_array_equal(own[7], organ[7])
    assert iou(own, recorded["own"]) > 0.98
    assert iou(segmenter.predict(organs(1, twin_radius=7)[0][:14]), recorded["other"]) > 0.98
