"""Time each feature of each method through the API, the command and the widget. It needs an idle Linux machine.

python benchmarks/speed.py FOLDER [--methods M...] [--inputs I...] [--ways W...]

Each row is kept in FOLDER, so a rerun adds only what is missing. Without a display, put `xvfb-run -a` in front.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from time import perf_counter

from inputs import INPUTS

from napari_fewshot.methods import METHODS

WAYS = ["api", "command", "widget"]
STEPS = ["start-up", "first", "all", "fit", "refit", "click", "objects", "save", "export", "stall", "GB"]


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
        return subprocess.run(command, cwd=copy, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for flag, choices in {"--methods": METHODS, "--inputs": INPUTS, "--ways": WAYS}.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=list(choices))
    options = parser.parse_args()

    print(f"Importing torch and the model's class takes {min(time_imports() for _ in range(3)):.2f} s.\n")
    print("| Method | Input | Way |", " | ".join(STEPS), "|\n" + "|---" * (3 + len(STEPS)) + "|")
    for row in product(options.methods, options.inputs, options.ways):
        if not (file := options.folder / f"{' '.join(row)}.json").exists():
            file.write_bytes(time_row(options.folder, *row))
        figures = json.loads(file.read_bytes())
        cells = [f"{figures[step]:.{1 + (figures[step] < 1)}f}" if step in figures else "-" for step in STEPS]
        print("|", " | ".join([*row, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
