"""Print the table of stacks: the IoU from a few labelled planes, and on the next patients.

SHARED holds `stacks/`, the sets, and `peers/`, with the scoring and the rivals. Each figure is kept
in FOLDER, so a rerun adds only what is missing.

python benchmarks/stacks.py SHARED FOLDER [--rows ROW...]  # accuracy
python benchmarks/stacks.py SHARED FOLDER --time           # beside SAM 2, on an idle machine
"""

import argparse
import importlib.util
import json
from functools import partial
from pathlib import Path
from statistics import fmean
from time import perf_counter

from napari_fewshot import fit
from napari_fewshot.features.cache import embeddings

OURS = {
    "followed": {},
    "plane-by-plane": {"follow": "off"},
    "best": {"preset": "best"},
    "cps": {"method": "cps"},
    "mpa": {"method": "mpa"},
}
RIVALS = ["interpolation", "sam2-video"]
DEFAULT_ROWS = [*RIVALS, "plane-by-plane", "followed"]
WITH_NEXT_CASES = ["fluo_embryo", "mr_abdomen", "mr_cardiac", "mr_hippocampus", "mr_tumour"]
TIMED_SET = "ct_liver"


def import_file(path):
    """Import a module that is not on the path."""
    spec = importlib.util.spec_from_file_location(f"peer_{path.stem}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def learn(options, stack, labels):
    """Fit one of our methods, and return the function that segments a stack."""
    return fit([(stack, labels)], **options).predict


def fill(options, stack, labels):
    """Segment a stack from its own labelled planes."""
    return learn(options, stack, labels)(stack)


def time_side_by_side(scoring, fills, folder):
    """Print the seconds that each way takes to fill a stack from one plane, after a warm-up."""
    stack, truth = next(scoring.tasks(folder))
    (plane,) = scoring.planes_to_label(truth, 1)
    labels = truth.astype("uint8")
    labels[:plane] = labels[plane + 1 :] = 0
    for name, way in fills.items():
        way(stack[plane - 1 : plane + 2], labels[plane - 1 : plane + 2])
        embeddings.clear()
        start = perf_counter()
        way(stack, labels)
        print(f"{name}: {perf_counter() - start:.1f} s")


def print_table(folder, sets):
    """Print the figures that a folder holds, as Markdown."""
    # A file is named "ROW SET PLANES" or "ROW SET next".
    figures = {tuple(it.stem.split()): json.loads(it.read_text()) for it in folder.glob("*.json")}
    rows = [row for row in [*RIVALS, *OURS] if any(key[0] == row for key in figures)]

    def line(title, among, kinds, figure="iou"):
        cells = []
        for row in rows:
            means = []
            for kind in kinds:
                results = [figures.get((row, name, kind)) for name in among]
                values = [result[figure] for result in results if result and figure in result]
                means.append(f"{fmean(values):.1f}" if values and all(results) else "-")
            cells.append(" / ".join(means))
        print("|", " | ".join([title, *cells]), "|")

    print("| |", " | ".join(rows), "|")
    print("|---" * (len(rows) + 1) + "|")
    for name in sets:
        line(name, [name], "13")
    line("**mean**", sets, "13")
    line("% of empty planes marked", sets, "13", "false_planes")
    for name in WITH_NEXT_CASES:
        line(f"Next cases, {name}", [name], ["next"])
    line("Next cases, **mean**", WITH_NEXT_CASES, ["next"])


def main():
    """Measure what is missing, and print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="*", choices=[*RIVALS, *OURS], default=DEFAULT_ROWS)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    scoring = import_file(options.shared / "peers" / "stacks.py")
    fills = import_file(options.shared / "peers" / "stack_rivals.py").RIVALS
    fills |= {name: partial(fill, settings) for name, settings in OURS.items()}
    sets = {folder.name: folder for folder in sorted((options.shared / "stacks").iterdir())}
    if options.time:
        time_side_by_side(scoring, {row: fills[row] for row in options.rows}, sets[TIMED_SET])
        return

    def keep(title, measure, *arguments):
        if not (file := options.folder / f"{title}.json").exists():
            file.write_text(json.dumps(measure(*arguments)))

    options.folder.mkdir(parents=True, exist_ok=True)
    for row in options.rows:
        for name in options.sets or sets:
            for count in (1, 3):
                keep(f"{row} {name} {count}", scoring.score, fills[row], sets[name], count)
            if row in OURS and name in WITH_NEXT_CASES:
                learner = partial(learn, OURS[row])
                keep(f"{row} {name} next", scoring.score_next_cases, learner, sets[name])
    print_table(options.folder, list(sets))


if __name__ == "__main__":
    main()
