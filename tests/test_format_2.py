"""Segmenters of format 2 give the masks that they gave when they were saved."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import abdomen, scene

from napari_fewshot import load
from napari_fewshot.core.image import Axis, Image

FIXTURES = Path(__file__).parent / "fixtures"


def target(name):
    if name == "photo":
        return np.pad(scene(1)[0] * np.uint16(9), [(0, 20), (7, 0), (0, 0)])
    axes = (Axis("z", 4e-3), Axis("y", 1e-3), Axis("x", 1e-3))
    return Image((abdomen(1)[0][:, ::-1],), axes, directions=("superior", "anterior", "left"))


@pytest.mark.parametrize("name", ["photo", "ct"])
def test_a_segmenter_gives_its_recorded_picture_mask_and_summary(name, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # Recorded without bfloat16.
    recorded = np.load(FIXTURES / "format-2-results.npz")
    segmenter = load(FIXTURES / f"{name}-format-2.fewshot", device="cpu")
    np.testing.assert_array_equal(segmenter.picture(target(name)), recorded[f"{name} picture"])
    assert (segmenter.predict(target(name)) != recorded[f"{name} mask"]).mean() < 0.001
    assert segmenter.summary.startswith("1 reference; ")
