import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import napari_fewshot

ROOT = Path(napari_fewshot.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"gui"},
    {"session", "batch", "evaluation", "sample"},
    {"store", "objects"},
    {"pipeline"},
    {"following"},
    {"methods"},
    {"features"},
    {"io"},
    {"core"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports():
    """(the importing part of the package, the dotted name that it imports)."""
    for file in ROOT.rglob("*.py"):
        part = file.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    own = {
        (part, name.split(".")[1]) for part, name in imports() if name.startswith("napari_fewshot.")
    }
    assert len(own) > 20
    assert {
        (part, other) for part, other in own if other != part and DEPTH[other] <= DEPTH[part]
    } == set()


def test_the_manual_lists_the_parts_in_the_order_of_their_imports():
    manual = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)/` \|", manual, re.MULTILINE)
    assert set(listed) == {folder.parent.name for folder in ROOT.glob("*/__init__.py")}
    assert listed == sorted(listed, key=DEPTH.get)


def test_only_the_gui_imports_napari_or_qt():
    toolkits = {"napari", "qtpy", "magicgui", "superqt", "pyqtgraph", "PyQt6", "PySide6"}
    assert {part for part, name in imports() if name.split(".")[0] in toolkits} == {"gui"}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from napari_fewshot import fit, load; import napari_fewshot.cli",
            ["torch", "huggingface_hub", "qtpy"],
        ),
        (
            "import napari; viewer = napari.Viewer(show=False);"
            "viewer.open_sample('napari-fewshot', 'coins');"
            "viewer.window.add_plugin_dock_widget('napari-fewshot'); viewer.close()",
            ["torch", "huggingface_hub"],
        ),
    ],
    ids=["package", "widget"],
)
def test_nothing_heavy_loads_before_a_run(code, unwanted):
    check = f"import sys; print([name for name in {unwanted} if name in sys.modules])"
    printed = subprocess.run(
        [sys.executable, "-c", f"{code}\n{check}"], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == "[]"


def test_a_new_method_needs_only_its_own_folder(tmp_path):
    shutil.copytree(ROOT, package := tmp_path / "napari_fewshot")
    shutil.copytree(package / "methods" / "probe", package / "methods" / "fourth")
    printed = subprocess.run(
        [sys.executable, "-m", package.name, "fit", "-h"], cwd=tmp_path, capture_output=True
    )
    assert b"--method [probe|cps|fourth|mpa]" in printed.stdout
