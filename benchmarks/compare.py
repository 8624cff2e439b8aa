"""Print the table of our methods and the rivals. Each figure is kept in FOLDER, so a rerun adds only what is missing.

python benchmarks/compare.py FOLDER --data DATASET... [--rows ROW...]      # accuracy
python benchmarks/compare.py FOLDER --time [--rows ROW...]                 # times, on an idle machine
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


def ours(method, preset, references, **options):
    return fit(references, method, preset=preset, **options).predict


def from_scribbles(references):
    """The labels along ten lines across each reference, and one through its object, each 1% of its height thick."""
    scribbled = []
    for image, mask in references:
        height = len(mask)
        lines = np.r_[np.linspace(0.05, 0.95, 10) * height, mask.sum(1).argmax()]
        is_known = np.abs(np.arange(height)[:, None] - lines).min(1) <= height / 200
        scribbled.append(
            (image, np.ma.masked_array(mask, np.broadcast_to(~is_known[:, None], mask.shape)))
        )
    return ours("probe", "light", scribbled)


ROWS = {name: partial(ours, *name.split("-")) for name in OURS} | RIVALS
ROWS["probe-scribbles"] = from_scribbles
ROWS["probe-light-448"] = partial(
    ours, "probe", "light", size=448
)  # What it picks for small or thin objects.


def score(learn, folder, shots):
    def on_arrays(references):
        predict = learn([(planes.array, mask) for planes, mask in references])
        return lambda planes: predict(planes.array)

    dataset, classes = Dataset(folder), {}
    for episode in list_episodes(dataset, shots, None, 0):
        classes.setdefault(episode.class_number, []).append(
            run_episode(dataset, episode, on_arrays)
        )
    return summarise(list(classes.values())).model_dump(include={"miou", "false_area"})


def make_images(count, side):
    """The sample's reference, its labels and `count` targets, no two alike."""
    stack, labels = coins()
    planes = [
        np.roll(stack[number % len(stack)], number // len(stack), 0) for number in range(count + 1)
    ]
    images = [np.array(Image.fromarray(plane).resize((side, side))) for plane in planes]
    return (
        images[0],
        np.array(Image.fromarray(labels[0]).resize((side, side), Image.Resampling.NEAREST)),
        images[1:],
    )


def time(learn):
    """Seconds to fit one reference, for a new image, and to refit after a correction and redo the images."""
    reference, labels, targets = make_images(SEEN_IMAGES + 1, 512)
    learn([(targets.pop(), labels > 0)])(reference)  # Loads the models.
    embeddings.clear()
    marks = [perf_counter()]
    predict = learn([(reference, labels > 0)])
    for target in targets:
        marks.append(perf_counter())
        predict(target)
    marks.append(perf_counter())
    corrected = labels > 0
    corrected[:20, :20] ^= True
    list(map(learn([(reference, corrected)]), targets))
    fitting, *images = np.diff(marks)
    return {"fit": fitting, "image": median(images), "redo": perf_counter() - marks[-1]}


def print_table(folder):
    figures = {
        tuple(file.stem.split()): json.loads(file.read_text())
        for file in sorted(folder.glob("*.json"))
    }
    names = [name for name in ROWS if any(key[0] == name for key in figures)]
    sets = list(dict.fromkeys(key[1] for key in figures if len(key) == 3))

    def cell(name, among, figure):
        found = [
            [figures.get((name, each, shots), {}).get(figure) for each in among] for shots in "15"
        ]
        return " / ".join(
            "-" if None in values or not values else f"{fmean(values):.1f}" for values in found
        )

    lines = {"": names, "---": ["---"] * len(names)}
    lines |= {each: [cell(name, [each], "miou") for name in names] for each in sets}
    lines["**mean**"] = [cell(name, sets, "miou") for name in names]
    lines |= {
        f"False area, {each}": [cell(name, [each], "false_area") for name in names] for each in sets
    }
    for figure, title in {
        "fit": "Fit",
        "image": "New image",
        "redo": f"Refit and redo {SEEN_IMAGES}",
    }.items():
        times = [figures.get((name, "time")) for name in names]
        lines[f"{title}, s"] = [f"{each[figure]:.2f}" if each else "-" for each in times]
    for title, cells in lines.items():
        if set(cells) != {"- / -"}:
            print("|", " | ".join([title, *cells]), "|")


def main():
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
