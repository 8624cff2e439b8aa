"""A user who works through a project until the process is killed.

annotator.py FOLDER TRUTH.npy SEEN.npz
"""

import sys
import time
from pathlib import Path

import napari
import numpy as np
from menus import open_from_menu
from qtpy.QtWidgets import QApplication

folder, truth_file, seen_file = map(Path, sys.argv[1:])
viewer = napari.Viewer()
widget = open_from_menu(viewer)
session = widget.session
truth = np.load(truth_file)
seen = {}


def wait(condition):
    while not condition():
        QApplication.processEvents()
        time.sleep(0.005)


def paint(where, value):
    indices = [np.full(where.sum(), at) for at in session.in_view.position]
    viewer.layers.selection.active.data_setitem((*indices, *np.nonzero(where)), value)


def number_in_view():
    planes = [plane for labels in session.annotations for plane in labels.image.planes()]
    return planes.index(session.in_view)


def correct_and_accept():
    mask = truth[number := number_in_view()]
    paint(mask, 1)
    paint(~mask, 0)
    seen[f"accepted {number}"] = mask
    widget.workspace.accept()


session.open_project(folder)
wait(lambda: not widget.is_running)
correct_and_accept()
wait(lambda: not widget.is_running)
correct_and_accept()
reports = []
session.jobs.progressed.connect(reports.append)
wait(lambda: any(each.task == "Segmenting" and each.done for each in reports))
stripe = np.indices(truth[0].shape)[0] < 12
paint(stripe, 2)
seen[f"edited {number_in_view()}"] = stripe
np.savez(seen_file, **seen)
wait(lambda: session.project.autosave.is_saved)
print(widget.is_running, flush=True)
napari.run()
