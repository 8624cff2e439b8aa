"""Score the probe where four channels of other images come before an image's own.

It uses no episode's images.

python benchmarks/channels.py DATASET...
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from napari_fewshot import fit
from napari_fewshot.evaluation.dataset import Dataset

SIDE = 320
REFERENCES = 3
QUERIES = 8
EXTRA_CHANNELS = 4


def resized(array):
    """Return a picture as (SIDE, SIDE, channels)."""
    return np.atleast_3d(Image.fromarray(array).resize((SIDE, SIDE), Image.Resampling.NEAREST))


def score(pairs):
    """Return the IoU on the queries, averaged over one-shot fits on the first few pairs."""
    images, truths = map(np.stack, zip(*pairs[REFERENCES:], strict=True))
    scores = []
    for reference in pairs[:REFERENCES]:
        found = fit([reference]).predict(images) > 0
        scores.append(100 * (found & truths).sum() / (found | truths).sum())
    return np.mean(scores)


def unused_keys(dataset, label):
    """List the images of a class that are in no episode."""
    used = set()
    for entry in dataset.fixed_classes:
        used.update(entry.references, entry.queries, entry.absent)
    return [key for key in dataset.keys_by_class()[label] if key not in used]


def random_channel(dataset, random):
    """Return one of a data set's images, in grey."""
    image, _ = dataset.read(random.choice(dataset.keys), 1)
    return resized(image.array).mean(axis=-1)


def score_dataset(dataset, others, random):
    """Score the images alone, and among other channels with and without the projection."""
    label = dataset.fixed_classes[0].label
    alone = []
    crowded = []
    for key in unused_keys(dataset, label)[: REFERENCES + QUERIES]:
        image, mask = dataset.read(key, label)
        extra = [random_channel(other, random) for other in others]
        own = resized(np.array(Image.fromarray(image.array).convert("RGB")))
        truth = resized(mask)[..., 0]
        alone.append((own, truth))
        crowded.append((np.dstack([*extra, own]), truth))
    with patch("napari_fewshot.pipeline.training.needs_projection", return_value=False):
        dealt = score(crowded)
    return [score(alone), score(crowded), dealt]


def print_row(title, scores):
    """Print one row of a Markdown table."""
    print("|", title, *(f"| {value:.1f}" for value in scores), "|")


def main(datasets):
    """Print a row for each data set, and their mean."""
    random = np.random.default_rng(0)
    print("| | Alone | Mixed | Dealt to three colours |\n|---|---|---|---|")
    rows = []
    for dataset in datasets:
        others = [other for other in datasets if other is not dataset]
        rows.append(score_dataset(dataset, others[:EXTRA_CHANNELS], random))
        print_row(dataset.folder.name, rows[-1])
    print_row("mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main([Dataset(Path(name)) for name in sys.argv[1:]])
