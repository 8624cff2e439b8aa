import json
import runpy

import numpy as np
import pytest
from support import QUICK

from napari_fewshot import CancelledError, FewshotError, watch
from napari_fewshot.evaluation import run
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.episodes import list_episodes
from napari_fewshot.evaluation.scores import EpisodeResult, summarise


def episode_result(found_rows, true_rows):
    rows = np.indices((10, 10))[0]
    result = EpisodeResult()
    result.add_query(rows < found_rows, rows < true_rows)
    return result


def test_scores_pool_a_class_before_dividing():
    summary = summarise([[episode_result(1, 2), episode_result(8, 8)], [episode_result(5, 1)]])
    assert summary.miou == pytest.approx((9 / 10 + 1 / 5) / 2 * 100)
    assert summary.fb_iou == pytest.approx((10 / 15 + 15 / 20) / 2 * 100)


def test_random_episodes_are_seeded_and_take_turns(scene_dataset):
    episodes = list_episodes(Dataset(scene_dataset), 2, None, 0)
    assert len(episodes) == 600
    assert [episode.label for episode in episodes[:4]] == [3, 300, 3, 300]
    assert all(len({*episode.references, *episode.queries}) == 3 for episode in episodes)
    assert (
        list_episodes(Dataset(scene_dataset), 2, 9, 0)
        == episodes[:9]
        != list_episodes(Dataset(scene_dataset), 2, 9, 1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "Invalid JSON"),
        (json.dumps([{"label": 3, "references": ["0"]}]), "0/queries"),
        (json.dumps([{"label": 3, "references": ["0"], "queries": ["lost"]}]), "names lost"),
    ],
)
def test_a_bad_episodes_file_is_explained(scene_dataset, text, message):
    (scene_dataset / "episodes.json").write_text(text, encoding="utf-8-sig")
    with pytest.raises(FewshotError, match=message):
        Dataset(scene_dataset)


def test_an_interrupted_run_resumes_unless_the_settings_differ(scene_dataset, monkeypatch):
    def evaluate(**options):
        fits.clear()
        return run.evaluate(scene_dataset, "cps", QUICK | options, limit=3)

    fits, seen, real_fit = [], [], run.fit
    monkeypatch.setattr(
        run, "fit", lambda *args, **kwargs: fits.append(1) or real_fit(*args, **kwargs)
    )
    whole = evaluate()
    with pytest.raises(CancelledError), watch(seen.append, cancelled=lambda: len(fits) == 3):
        evaluate()
    evaluate(prune=False)
    assert len(fits) == 3
    assert (evaluate().miou, len(fits)) == (whole.miou, 1)


class Threshold:
    """A quick stand-in method whose result depends on the references."""

    def __init__(self, references):
        self.level = np.mean([image[mask].mean() for image, mask in references])

    def __call__(self, image):
        return np.abs(image.mean(axis=-1) - self.level) < 20

    def predict(self, image):
        return self(image.array)


@pytest.mark.parametrize(("name", "shots"), [("isic", 1), ("deepglobe", 5)])
def test_it_agrees_with_the_reference_protocol(test_data, monkeypatch, name, shots):
    monkeypatch.setattr(
        run, "fit", lambda pairs, _: Threshold([(image.array, mask) for image, mask in pairs])
    )
    ours = run.evaluate(test_data / "data" / name, "cps", {}, shots=shots)
    theirs = runpy.run_path(test_data / "peers/protocol.py")["score"](
        Threshold, test_data / "data" / name, shots
    )
    assert round(ours.miou, 1) == theirs["miou"] > 0
    assert (ours.false_area and round(ours.false_area, 1)) == theirs.get("false_area")
