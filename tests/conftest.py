import json
import os
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image
from support import QUICK, scene

from napari_fewshot import fit
from napari_fewshot.sample import coins

os.environ["PYTEST_QT_API"] = os.environ.setdefault("QT_API", "pyqt6")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-real-data", action="store_true", help="Fail a test on real images that skips."
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_required = item.config.getoption("--require-real-data") and "test_data" in item.fixturenames
    if report.skipped and is_required:
        report.outcome = "failed"
        report.longrepr = f"A test on real images skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("FEWSHOT_TEST_DATA")):
        pytest.skip("FEWSHOT_TEST_DATA does not name the folder of real images")
    return Path(folder)


@pytest.fixture(scope="session")
def isic(test_data):
    """(image file, mask file) of one reference, then of ten targets."""
    folder = test_data / "data" / "isic"
    episode = json.loads((folder / "episodes.json").read_text())[0]
    keys = episode["references"][:1] + episode["queries"][:10]
    return [(next(folder.glob(f"images/{key}.*")), folder / "masks" / f"{key}.png") for key in keys]


@pytest.fixture(scope="session")
def coin_sample():
    stack, labels = coins()
    stack.flags.writeable = labels.flags.writeable = False
    return stack, labels


@pytest.fixture(scope="session")
def scene_segmenter():
    return fit([scene(0)], "cps", **QUICK)


@pytest.fixture(autouse=True)
def private_journals(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "napari_fewshot.evaluation.journal.user_cache_path", lambda _: tmp_path / "user-cache"
    )


@pytest.fixture
def scene_dataset(tmp_path):
    for part in ("images", "masks"):
        (tmp_path / "scenes" / part).mkdir(parents=True)
    for seed in range(4):
        for part, array in zip(("images", "masks"), scene(seed), strict=True):
            Image.fromarray(array).save(tmp_path / "scenes" / part / f"{seed}.png")
    return tmp_path / "scenes"
