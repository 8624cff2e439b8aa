"""One-shot accuracy on real images must not fall.

Each floor is about four points under the IoU measured, with and without bfloat16.
"""

import json

import numpy as np
import pytest
from PIL import Image

from napari_fewshot import fit

QUERIES = 4


def read(folder, key, label):
    image = np.array(Image.open(next((folder / "images").glob(f"{key}.*"))))
    mask = np.array(Image.open(folder / "masks" / f"{key}.png")) == label
    return image, mask


def one_shot_iou(folder, method):
    """Fit the first class's first reference, and return the IoU over some queries, in percent."""
    episode = json.loads((folder / "episodes.json").read_text())[0]
    reference = read(folder, episode["references"][0], episode["label"])
    segmenter = fit([reference], method, preset="light", device="cpu")
    overlap = 0
    union = 0
    for key in episode["queries"][:QUERIES]:
        image, truth = read(folder, key, episode["label"])
        found = segmenter.predict(image) > 0
        overlap += (found & truth).sum()
        union += (found | truth).sum()
    return 100 * overlap / union


@pytest.mark.parametrize(
    ("method", "dataset", "floor"),
    [
        ("probe", "isic", 76),
        ("probe", "lung", 83),
        ("probe", "nuclei", 82),
        ("probe", "em", 60),
        ("probe", "wbc", 50),
        ("cps", "lung", 81),
        ("mpa", "lung", 85),
    ],
)
def test_accuracy_stays_above_its_floor(test_data, method, dataset, floor):
    assert one_shot_iou(test_data / "data" / dataset, method) > floor
