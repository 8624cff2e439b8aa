import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

from napari_fewshot.methods import METHODS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"

# As on a server. One process for all, as each would take seconds to load PyTorch.
RUNNER = """
import os, shlex, sys
sys.modules.update(dict.fromkeys(["napari", "qtpy", "PyQt5", "PyQt6", "PySide6", "magicgui", "superqt"]))
from napari_fewshot.cli import main

def shell(line):
    program, *arguments = shlex.split(line, comments=True)
    {"cd": lambda: os.chdir(*arguments), "fewshot": lambda: main(arguments, standalone_mode=False)}[program]()
"""


def examples():
    pages = [DOCS / name for name in re.findall(r"\w+\.md", (ROOT / "mkdocs.yml").read_text())] + [
        ROOT / "README.md"
    ]
    for page in pages:
        for language, code in re.findall(
            r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
        ):
            lines = [
                line for line in code.splitlines() if not line.startswith("python3 bootstrap.py")
            ]
            yield from [code] if language == "python" else [f"shell({line!r})" for line in lines]


def test_the_examples_do_the_three_jobs_without_qt(tmp_path):
    script = "\n".join(
        [RUNNER, *examples(), "assert found[128, 128] == 1 and outcome.status == 'written'"]
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

    def column(file, name):
        return [
            row[name]
            for row in csv.DictReader(
                (tmp_path / "samples" / file).read_text("utf-8-sig").splitlines()
            )
        ]

    assert column("areas.csv", "unit") == ["millimeter²"] * 12
    assert all(15 < float(area) < 80 for area in column("areas.csv", "area"))
    assert all(25 < int(count) <= 45 for count in column("counts.csv", "count"))
    assert len(column("nuclei.csv", "object")) == sum(map(int, column("counts.csv", "count")))
    with rasterio.open(tmp_path / "samples/map/scene.tif") as result:
        assert (result.crs.to_epsg(), result.read().max()) == (32631, 2)
    assert '"class": "water"' in (tmp_path / "samples/map/scene.geojson").read_text()


@pytest.mark.parametrize("method", METHODS)
def test_every_option_is_documented(method):
    text = "".join(
        (DOCS / page).read_text(encoding="utf-8") for page in (f"{method}.md", "weights.md")
    )
    assert [
        name for name in METHODS[method].settings.model_fields if f"| `{name}` |" not in text
    ] == []
