"""Time each feature of each method through the API, the command and the widget.

python benchmarks/speed.py FOLDER [--methods M...] [--inputs I...] [--ways W...] [--rounds N]

It needs an idle Linux machine. Without a display, put `xvfb-run -a` in front.
Each row is kept in FOLDER, so a rerun adds only what is missing.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter

from inputs import INPUTS

from napari_fewshot.methods import METHODS

WAYS = ["api", "command", "widget"]
STEPS = [
    "start-up",
    "first",
    "all",
    "fit",
    "refit",
    "click",
    "objects",
    "save",
    "export",
    "stall",
    "GB",
]


def time_imports():
    start = perf_counter()
    script = "import os, torch, transformers; transformers.Dinov2WithRegistersModel; os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    return perf_counter() - start


def time_row(folder, method, name, way):
    if not (source := folder / name).exists():
        (source / "images").mkdir(parents=True)
        INPUTS[name](source)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, Path(__file__).resolve().with_name("ways.py"), way, method]
        copy = shutil.copytree(source, Path(scratch, name))
        return subprocess.run(
            command, cwd=copy, check=True, stdout=subprocess.PIPE
        ).stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    for flag, choices in {"--methods": METHODS, "--inputs": INPUTS, "--ways": WAYS}.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=list(choices))
    parser.add_argument(
        "--rounds", type=int, default=1, help="The ways take turns, and each figure is the median."
    )
    options = parser.parse_args()

    seconds = median(time_imports() for _ in range(5))
    print(f"Importing torch and the model's class takes {seconds:.2f} s.\n")
    print("| Method | Input | Way |", " | ".join(STEPS), "|\n" + "|---" * (3 + len(STEPS)) + "|")
    for method, name in product(options.methods, options.inputs):
        rounds = {way: [] for way in options.ways}
        for number, way in product(range(options.rounds), rounds):
            if not (file := options.folder / f"{method} {name} {way} {number}.json").exists():
                file.write_bytes(time_row(options.folder, method, name, way))
            rounds[way].append(json.loads(file.read_bytes()))
        for way, figures in rounds.items():
            medians = {step: median(each[step] for each in figures) for step in figures[0]}
            cells = [
                f"{medians[step]:.{1 + (medians[step] < 1)}f}" if step in medians else "-"
                for step in STEPS
            ]
            print("|", " | ".join([method, name, way, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
