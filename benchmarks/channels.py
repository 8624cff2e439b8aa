"""Score the probe where four channels of other images come before an image's own. It uses no episode's images.

python benchmarks/channels.py DATASET...
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from napari_fewshot import fit
from napari_fewshot.evaluation.dataset import Dataset

SIDE, REFERENCES, QUERIES = 320, 3, 8


def resized(array):
    return np.atleast_3d(Image.fromarray(array).resize((SIDE, SIDE), Image.Resampling.NEAREST))


def score(pairs):
    scores = []
    for reference in pairs[:REFERENCES]:
        segmenter, (images, truths) = (
            fit([reference]),
            map(np.stack, zip(*pairs[REFERENCES:], strict=True)),
        )
        found = segmenter.predict(images) > 0
        scores.append(100 * (found & truths).sum() / (found | truths).sum())
    return np.mean(scores)


def main(datasets):
    random, rows = np.random.default_rng(0), []
    print("| | Alone | Mixed | Dealt to three colours |\n|---|---|---|---|")
    for dataset in datasets:
        used = {
            key
            for each in dataset.fixed_classes
            for key in each.references + each.queries + each.absent
        }
        label, others = (
            dataset.fixed_classes[0].label,
            [each for each in datasets if each is not dataset][:4],
        )
        keys = [key for key in dataset.keys_by_class()[label] if key not in used][
            : REFERENCES + QUERIES
        ]
        alone, crowded = [], []
        for image, mask in (dataset.read(key, label) for key in keys):
            extra = [
                resized(each.read(random.choice(each.keys), 1)[0].array).mean(-1) for each in others
            ]
            own = resized(np.array(Image.fromarray(image.array).convert("RGB")))
            alone.append((own, resized(mask)[..., 0]))
            crowded.append((np.dstack([*extra, own]), alone[-1][1]))
        with patch("napari_fewshot.images.references.needs_mixing", return_value=False):
            dealt = score(crowded)
        rows.append([score(alone), score(crowded), dealt])
        print("|", dataset.folder.name, *(f"| {each:.1f}" for each in rows[-1]), "|")
    print("| mean", *(f"| {each:.1f}" for each in np.mean(rows, 0)), "|")


if __name__ == "__main__":
    main([Dataset(Path(name)) for name in sys.argv[1:]])
