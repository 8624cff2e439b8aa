"""Print the table of our methods and the rivals.

Each figure is kept in FOLDER, so a rerun adds only what is missing.

python benchmarks/compare.py FOLDER --data DATASET... [--rows ROW...]  # accuracy
python benchmarks/compare.py FOLDER --time [--rows ROW...]             # times, on an idle machine
"""

import argparse
import json
from functools import partial
from pathlib import Path
from statistics import fmean, median
from time import perf_counter

import numpy as np
from PIL import Image
from rivals import RIVALS, Backbone

from napari_fewshot import fit
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.episodes import list_episodes
from napari_fewshot.evaluation.run import run_episode
from napari_fewshot.evaluation.scores import summarise
from napari_fewshot.features.cache import embeddings
from napari_fewshot.sample import coins

OURS = ["probe-light", "probe-best", "cps-light", "mpa-light"]
SEEN_IMAGES = 20
TIMED_SIDE = 512
SCRIBBLE_ROWS = np.linspace(0.05, 0.95, 10)  # As shares of the height, like the thickness.
SCRIBBLE_THICKNESS = 0.01
TIME_TITLES = {"fit": "Fit", "image": "New image", "redo": f"Refit and redo {SEEN_IMAGES}"}


def ours(method, preset, references, **options):
    """Fit one of our methods, and return the function that segments an image."""
    return fit(references, method, preset=preset, **options).predict


def from_scribbles(references):
    """Fit the probe on ten lines across each reference, and one more through its object."""
    scribbled = []
    for image, mask in references:
        height = len(mask)
        lines = [*SCRIBBLE_ROWS * height, mask.sum(axis=1).argmax()]
        distances = np.abs(np.arange(height)[:, None] - lines).min(axis=1)
        is_unknown = distances > height * SCRIBBLE_THICKNESS / 2
        labels = np.ma.masked_array(mask, np.broadcast_to(is_unknown[:, None], mask.shape))
        scribbled.append((image, labels))
    return ours("probe", "light", scribbled)


ROWS = {name: partial(ours, *name.split("-")) for name in OURS} | RIVALS
ROWS["probe-scribbles"] = from_scribbles
# The size that the probe picks for small or thin objects.
ROWS["probe-light-448"] = partial(ours, "probe", "light", size=448)


def score(learn, folder, shots):
    """Return the mIoU and the false area on one data set."""

    def learn_on_arrays(references):
        predict = learn([(image.array, mask) for image, mask in references])
        return lambda image: predict(image.array)

    dataset = Dataset(folder)
    results = {}
    for episode in list_episodes(dataset, shots, limit=None, seed=0):
        result = run_episode(dataset, episode, learn_on_arrays)
        results.setdefault(episode.class_number, []).append(result)
    return summarise(list(results.values())).model_dump(include={"miou", "false_area"})


def make_images(count, side):
    """Return the sample's reference, its labels and `count` targets, no two alike."""
    stack, labels = coins()
    images = []
    for number in range(count + 1):
        shift, index = divmod(number, len(stack))
        plane = np.roll(stack[index], shift, axis=0)
        images.append(np.array(Image.fromarray(plane).resize((side, side))))
    mask = Image.fromarray(labels[0]).resize((side, side), Image.Resampling.NEAREST)
    return images[0], np.array(mask), images[1:]


def time(learn):
    """Time a fit, a new image, and a refit after a correction with all images done again."""
    reference, labels, targets = make_images(SEEN_IMAGES + 1, TIMED_SIDE)
    mask = labels > 0
    learn([(targets.pop(), mask)])(reference)  # Loads the models.
    embeddings.clear()

    start = perf_counter()
    predict = learn([(reference, mask)])
    fit_seconds = perf_counter() - start
    image_seconds = []
    for target in targets:
        start = perf_counter()
        predict(target)
        image_seconds.append(perf_counter() - start)

    corrected = mask.copy()
    corrected[:20, :20] = ~mask[:20, :20]
    start = perf_counter()
    predict = learn([(reference, corrected)])
    for target in targets:
        predict(target)
    return {"fit": fit_seconds, "image": median(image_seconds), "redo": perf_counter() - start}


def print_table(folder):
    """Print the figures that a folder holds, as Markdown."""
    # A file is named "ROW DATASET SHOTS" or "ROW time".
    figures = {
        tuple(file.stem.split()): json.loads(file.read_text())
        for file in sorted(folder.glob("*.json"))
    }
    names = [name for name in ROWS if any(key[0] == name for key in figures)]
    datasets = list(dict.fromkeys(key[1] for key in figures if len(key) == 3))

    def mean_text(name, among, shots, figure):
        values = [figures.get((name, dataset, shots), {}).get(figure) for dataset in among]
        return "-" if None in values or not values else f"{fmean(values):.1f}"

    def cells(among, figure):
        return [
            f"{mean_text(name, among, '1', figure)} / {mean_text(name, among, '5', figure)}"
            for name in names
        ]

    lines = {"": names, "---": ["---"] * len(names)}
    lines |= {dataset: cells([dataset], "miou") for dataset in datasets}
    lines["**mean**"] = cells(datasets, "miou")
    lines |= {f"False area, {dataset}": cells([dataset], "false_area") for dataset in datasets}
    times = [figures.get((name, "time")) for name in names]
    for figure, title in TIME_TITLES.items():
        lines[f"{title}, s"] = [f"{seconds[figure]:.2f}" if seconds else "-" for seconds in times]
    for title, texts in lines.items():
        if set(texts) != {"- / -"}:
            print("|", " | ".join([title, *texts]), "|")


def main():
    """Measure what is missing, and print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", default=[])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--shots", type=int, nargs="+", choices=[1, 5], default=[1, 5])
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()

    def keep(title, measure, *arguments):
        if not (file := options.folder / f"{title}.json").exists():
            file.write_text(json.dumps(measure(*arguments)))

    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.rows:
        for folder in options.data:
            Backbone.memo = {}
            for shots in options.shots:
                keep(f"{name} {folder.name} {shots}", score, ROWS[name], folder, shots)
        Backbone.memo = None
        if options.time:
            keep(f"{name} time", time, ROWS[name])
    print_table(options.folder)


if __name__ == "__main__":
    main()
