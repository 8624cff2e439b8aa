"""Measure the annotation loop, with a data set's true masks standing in for the user.

python benchmarks/loop.py curve DATASET... --plot FILE    # mean IoU against the images corrected; needs matplotlib
python benchmarks/loop.py doubt DATASET...                # how well doubt ranks the real error
python benchmarks/loop.py objects DATASET                 # object F1, against the numbered masks in instances/
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from napari_fewshot import fit
from napari_fewshot.annotation.lessons import Lessons
from napari_fewshot.annotation.review import review_order
from napari_fewshot.annotation.rounds import Predicted, Round
from napari_fewshot.annotation.sheet import Sheet
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.images.objects import split_objects
from napari_fewshot.io.reading import read_labels
from napari_fewshot.segmenter import fit_examples

IMAGES, CORRECTIONS, STARTS = 40, 10, 3
RANKED_IMAGES = 25


def iou(found, truth):
    return np.sum((found > 0) & truth) / max(np.sum((found > 0) | truth), 1)


def annotate(pairs, start, random):
    """The mean IoU of all the images after each correction. The order is ours unless `random` is given."""
    sheets = {Sheet("", truth.shape, lambda image=image: image): truth for image, truth in pairs}
    sheet, means = list(sheets)[start], []
    for _ in range(CORRECTIONS + 1):
        sheet.paint(0, sheets[sheet], 1)
        sheet.paint(0, ~sheets[sheet], 0)
        sheet.accept(0)
        lessons = Lessons([], sheets, with_strokes=True)
        for item in Round(
            partial(fit_examples, method="probe", options={}), lessons, list(sheets)
        ).run():
            if isinstance(item, Predicted):
                item.place.sheet.write(0, item.prediction, None)
        means.append(
            np.mean([iou(next(each.places()).labels(), truth) for each, truth in sheets.items()])
        )
        waiting = [each for each in sheets if not each.records[0].accepted_at]
        sheet = waiting[random.integers(len(waiting))] if random else review_order(waiting)[0].sheet
    return means


def curve(options):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        1, len(options.folders), figsize=(8, 3), squeeze=False, layout="constrained"
    )
    for folder, panel in zip(options.folders, axes[0], strict=True):
        dataset = Dataset(folder)
        keys = np.random.default_rng(0).permutation(dataset.keys_by_class()[1])[:IMAGES]
        pairs = [dataset.read(key, 1) for key in keys]
        for name, shuffles in (("most doubtful first", False), ("random order", True)):
            runs = [
                annotate(pairs, n, np.random.default_rng(n) if shuffles else None)
                for n in range(STARTS)
            ]
            print(folder.name, name, (means := 100 * np.mean(runs, 0)).round(1), flush=True)
            panel.plot(means, marker="o", markersize=4, label=name)
        panel.set(
            title=folder.name,
            xlabel="Images corrected",
            ylabel=f"Mean IoU of {len(pairs)} images, %",
        )
        panel.grid(alpha=0.3)
        panel.legend(loc="lower right")
    figure.savefig(options.plot, dpi=100)


def doubt(options):
    for folder in options.folders:
        dataset, figures = Dataset(folder), {1: [], 5: []}
        showing = dataset.keys_by_class()
        for entry in dataset.fixed_classes:
            others = [
                key for key in showing[entry.label] if key not in entry.references + entry.queries
            ]
            keys = [*entry.queries, *np.random.default_rng(0).permutation(others)][:RANKED_IMAGES]
            images, truths = zip(*(dataset.read(key, entry.label) for key in keys), strict=True)
            for shots, correlations in figures.items():
                segmenter = fit(
                    [dataset.read(key, entry.label) for key in entry.references[:shots]]
                )
                results = list(
                    segmenter.predictor.predict_planes(
                        images, [(n, (slice(None),) * 2) for n in range(len(keys))]
                    )
                )
                errors = [
                    1 - iou(result.labels, truth)
                    for result, truth in zip(results, truths, strict=True)
                ]
                correlations.append(
                    spearmanr([result.doubt for result in results], errors).statistic
                )
        print(
            folder.name,
            {shots: round(float(np.mean(each)), 2) for shots, each in figures.items()},
            flush=True,
        )


def objects(options):
    dataset, matches, count = Dataset(options.folders[0]), 0, 0
    (entry,) = dataset.fixed_classes
    segmenter = fit([dataset.read(key, entry.label) for key in entry.references])
    for key in entry.queries:
        found = split_objects(segmenter.predict(dataset.read(key, entry.label)[0]) > 0)
        truth = read_labels(next(dataset.folder.glob(f"instances/{key}.*"))).astype(int)
        overlaps = np.zeros((found.max() + 1, truth.max() + 1))
        np.add.at(overlaps, (found, truth), 1)
        unions = overlaps.sum(0) + overlaps.sum(1)[:, None] - overlaps
        matches += np.sum(overlaps[1:, 1:] > unions[1:, 1:] / 2)
        count += found.max() + len(np.unique(truth[truth > 0]))
    print(f"Object F1 at IoU 0.5: {2 * matches / count:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=["curve", "doubt", "objects"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path, default=Path("corrections.png"))
    arguments = parser.parse_args()
    {"curve": curve, "doubt": doubt, "objects": objects}[arguments.measure](arguments)
