"""Time how a large GeoTIFF opens in the window, and a dab of the brush on it.

python benchmarks/window.py [--size 40000]

The scene is a temporary file, 4.8 GB at that size.
Without a display, put `xvfb-run -a` in front.
"""

import argparse
import multiprocessing
import resource
import tempfile
from pathlib import Path
from time import perf_counter

import napari
import numpy as np
from large import write_scene
from qtpy.QtWidgets import QApplication

DABS = 50


def settle(widget):
    """Let the window finish its work, and draw itself."""
    QApplication.processEvents()
    while widget.is_running:
        QApplication.processEvents()
    QApplication.processEvents()


def time_dabs(viewer, widget, centre):
    """Return the seconds from each dab near a point until it is drawn."""
    layer = viewer.layers.selection.active
    seconds = []
    for offset in np.random.default_rng(0).integers(-300, 300, (DABS, 2)):
        start = perf_counter()
        layer.paint(centre + offset, 1)
        settle(widget)
        seconds.append(perf_counter() - start)
    return f"median {np.median(seconds):.3f} s, longest {max(seconds):.3f} s"


def main(folder, size):
    # In another process, which keeps it out of this one's peak memory.
    writer = multiprocessing.Process(target=write_scene, args=(folder / "scene.tif", size))
    writer.start()
    writer.join()
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-fewshot", "Segment from examples")
    settle(widget)

    start = perf_counter()
    widget.session.open_project(folder)
    settle(widget)
    print(f"Opened in {perf_counter() - start:.1f} s.")
    (annotation,) = widget.session.annotations
    centre = np.array(annotation.image.plane_shape) // 2
    print("A dab with the whole scene in view:", time_dabs(viewer, widget, centre))
    block = annotation.unit_at((), *centre.tolist())
    widget.workspace.go_to(block)
    settle(widget)
    middle = np.reshape(block.box, (2, 2)).mean(axis=0)
    print("A dab with one block in view:", time_dabs(viewer, widget, middle))
    start = perf_counter()
    widget.workspace.close_project()
    print(f"Wrote its mask and closed in {perf_counter() - start:.1f} s.")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--size", type=int, default=40_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.size)
