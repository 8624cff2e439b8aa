"""What the first release stored gives the results that it gave then."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import scene

from napari_fewshot import fit, load, watch

FIXTURES = Path(__file__).parent / "fixtures"
RECORDED = np.load(FIXTURES / "format-1-results.npz")


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """The results were recorded without bfloat16, which not every processor has."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


def five_band_scene():
    image = scene(1)[0]
    bands = np.dstack([image[..., ::-1] // 2, image[..., :2]]).astype(np.uint16) * 9
    return np.tile(bands, (2, 2, 1))


@pytest.mark.parametrize("name", ["probe", "probe-bands", "cps", "mpa"])
def test_a_segmenter_gives_its_recorded_logits_and_mask(name, monkeypatch):
    segmenter = load(FIXTURES / f"{name}-format-1.fewshot", device="cpu")
    model = segmenter.predictor.model
    score = model.score
    logits = []

    def score_and_record(tiles):
        scores = score(tiles)
        logits.extend(each.logits for each in scores)
        return scores

    monkeypatch.setattr(model, "score", score_and_record)
    target = five_band_scene() if name == "probe-bands" else scene(1)[0]
    mask = segmenter.predict(target, pixel_size=2)
    assert np.abs(np.stack(logits) - RECORDED[f"{name}-format-1 logits"]).mean() < 0.02
    assert (mask != RECORDED[f"{name}-format-1 mask"]).mean() < 0.001


def test_a_pretrained_start_gives_its_recorded_first_loss():
    reports = []
    with watch(reports.append):
        start = FIXTURES / "start-format-1.pretrained"
        fit([scene(9)], "mpa", size=112, steps=1, device="cpu", start=start, contrast=(0, 255))
    loss = next(each.figures["loss"] for each in reports if each.figures)
    assert loss == pytest.approx(RECORDED["start loss"], rel=0.01)
