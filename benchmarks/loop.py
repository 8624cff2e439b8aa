"""Measure the annotation loop, with a data set's true masks standing in for the user.

loop.py curve DATASET... --plot FILE    mean IoU against the images corrected; needs matplotlib
loop.py doubt DATASET...                how well doubt ranks the real error
loop.py objects DATASET                 object F1, against the numbered masks in instances/
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from napari_fewshot import fit
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.io.reading import read_labels
from napari_fewshot.objects.instances import split_objects
from napari_fewshot.session.session import Session
from napari_fewshot.store.annotation import Annotation

IMAGES, CORRECTIONS, STARTS = 40, 10, 3
RANKED_IMAGES = 25


def iou(found, truth):
    return np.sum((found > 0) & truth) / max(np.sum((found > 0) | truth), 1)


def open_session(pairs):
    """Return the session that the window would drive, and the true mask of each of its images."""
    truths = {Annotation("", image): truth for image, truth in pairs}
    session = Session()
    session.targets = list(truths)
    for annotation in truths:
        session.add(annotation)
    return session, truths


def shown_iou(annotation, truth):
    return iou(annotation.labels(annotation.image.plane()), truth)


def annotate(pairs, start, random):
    """Return the mean IoU after each correction, in the session's order or a random one."""
    session, truths = open_session(pairs)
    region = session.annotations[start].image.plane()
    means = []
    for _ in range(CORRECTIONS + 1):
        annotation = session.annotation_of(region)
        annotation.paint(region, np.ones(region.shape, bool), truths[annotation])
        session.in_view = region
        session.accept()
        means.append(np.mean([shown_iou(*pair) for pair in truths.items()]))
        waiting = [each for each in truths if each.state(each.image.plane()) != "accepted"]
        if random:
            region = waiting[random.integers(len(waiting))].image.plane()
        else:
            region = session.order[0].region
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
            pairs = [dataset.read(key, entry.label) for key in keys]
            for shots, correlations in figures.items():
                session, truths = open_session(pairs)
                chosen = entry.references[:shots]
                session.references = [
                    LabelledImage(*dataset.read(key, entry.label)) for key in chosen
                ]
                session.run()
                doubts = [labels.doubt(labels.image.plane()) for labels in truths]
                errors = [1 - shown_iou(*pair) for pair in truths.items()]
                correlations.append(spearmanr(doubts, errors).statistic)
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
