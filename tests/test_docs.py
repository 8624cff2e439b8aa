import csv
import doctest
import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

import napari_fewshot
from napari_fewshot.methods import METHODS
from napari_fewshot.sample.files import write_samples

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"

# As on a server. One process for all, as each would take seconds to load PyTorch.
RUNNER = """
import os, shlex, sys
toolkits = ["napari", "qtpy", "PyQt5", "PyQt6", "PySide6", "magicgui", "superqt"]
sys.modules.update(dict.fromkeys(toolkits))
from napari_fewshot.cli import main

def shell(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "cd":
        os.chdir(*arguments)
    else:
        assert program == "fewshot"
        main(arguments, standalone_mode=False)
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


def test_the_examples_do_their_jobs_without_qt(tmp_path):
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
    assert float(*column("volumes.csv", "volume")) == pytest.approx(226, rel=0.05)
    with rasterio.open(tmp_path / "samples/map/scene.tif") as result:
        assert (result.crs.to_epsg(), result.read().max()) == (32631, 2)
    assert '"class": "water"' in (tmp_path / "samples/map/scene.geojson").read_text()


@pytest.mark.parametrize("name", napari_fewshot.__all__)
def test_help_and_the_manual_list_each_public_name(name):
    listing = pydoc.plain(pydoc.render_doc(napari_fewshot))
    summary = inspect.getdoc(getattr(napari_fewshot, name)).splitlines()[0]
    assert summary in listing
    assert f"::: napari_fewshot.{name}\n" in (DOCS / "api.md").read_text(encoding="utf-8")


def test_all_that_users_call_has_an_example_that_works(tmp_path, monkeypatch):
    write_samples(tmp_path / "samples")
    monkeypatch.chdir(tmp_path / "samples")
    segmenter = napari_fewshot.Segmenter
    public = [getattr(napari_fewshot, name) for name in napari_fewshot.__all__]
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for called in (napari_fewshot, *public, segmenter.predict, segmenter.adjusted, segmenter.save):
        text = inspect.getdoc(called)
        test = doctest.DocTestParser().get_doctest(text, {}, called.__name__, None, None)
        assert test.examples, called.__name__
        assert not runner.run(test).failed


@pytest.mark.parametrize("method", METHODS)
def test_every_option_is_documented(method):
    text = "".join(
        (DOCS / page).read_text(encoding="utf-8") for page in (f"{method}.md", "weights.md")
    )
    assert [
        name for name in METHODS[method].settings.model_fields if f"| `{name}` |" not in text
    ] == []
