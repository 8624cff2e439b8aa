import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from menus import open_from_menu
from PIL import Image
from support import iou


@pytest.mark.parametrize("name", ["em", "isic"])
def test_a_killed_project_resumes_with_every_edit(test_data, tmp_path, viewer, wait, name):
    source, folder = test_data / "data" / name, tmp_path / "images"
    files = sorted((source / "images").iterdir())[:20]
    truth = np.stack([Image.open(source / "masks" / f"{file.stem}.png") for file in files]) == 1
    folder.mkdir()
    if name == "em":
        tifffile.imwrite(folder / "stack.tif", np.stack([Image.open(file) for file in files]))
    else:
        for file in files:
            shutil.copy(file, folder)
    np.save(tmp_path / "truth.npy", truth)
    command = [
        sys.executable,
        Path(__file__).with_name("annotator.py"),
        folder,
        "truth.npy",
        "seen.npz",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as user:
        was_running = user.stdout.readline().strip()
        user.kill()
    assert was_running == "True"

    widget = open_from_menu(viewer)
    widget.session.open_project(folder)
    wait(lambda: not widget.is_running)
    widget.run_button.click()
    wait(lambda: not widget.is_running)
    assert widget.status.text() == "Done: 18 planes segmented."
    places = [plane for labels in widget.session.annotations for plane in labels.image.planes()]
    seen = np.load(tmp_path / "seen.npz")
    assert len(seen) == 3
    for key, mask in seen.items():
        state, number = key.split()
        widget.workspace.go_to(place := places[int(number)])
        shown = viewer.layers.selection.active.data[place.index]
        assert widget.session.annotation_of(place).state(place) == state
        assert (shown == mask).all() if state == "accepted" else (shown[mask] == 2).all()
    assert (
        iou([widget.session.annotation_of(place).labels(place) == 1 for place in places], truth)
        > 0.5
    )
    assert widget.workspace.close_project()
    assert not viewer.layers
