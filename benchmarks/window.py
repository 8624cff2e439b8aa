"""How responsive the window is during a long run, and how quickly a click and Cancel answer. Needs an idle machine.

python benchmarks/window.py [--planes N] [--side PIXELS] [--as stack|layers|project]
"""

import argparse
import re
import tempfile
from pathlib import Path
from time import perf_counter

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from speed import make_images

from napari_fewshot import fit


def watch(title, action, is_done):
    """Print the time until `is_done`, and the longest gap between two ticks of the GUI thread."""
    loop, timer, ticks = QEventLoop(), QTimer(), [perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(perf_counter()), is_done() and loop.quit()))
    timer.start(5)
    action()
    loop.exec()
    print(f"{title}: {ticks[-1] - ticks[0]:.2f} s, longest stall {np.diff(ticks).max():.3f} s", flush=True)


def main(options, folder):
    reference, labels, targets = make_images(options.planes, options.side)
    fit([(reference, labels)])  # Loads the libraries.
    viewer = napari.Viewer()
    if options.form != "project":
        viewer.add_image(reference)
        viewer.add_labels(labels)
        for data in [np.stack(targets)] if options.form == "stack" else targets:
            viewer.add_image(data)
    _, widget = viewer.window.add_plugin_dock_widget("napari-fewshot")
    loop, tool = widget.loop, widget.open_review().panel.click_tool

    status = widget.status.text

    def is_idle():
        return not widget.is_running and not tool.jobs.is_busy

    if options.form == "project":
        for number, image in enumerate([reference, *targets]):
            Image.fromarray(image).save(folder / f"{number}.png", compress_level=1)
        watch("Open", lambda: loop.open_project(folder), is_idle)
        loop.workspace.sheets[0].paint(0, labels > 0, 1)
        loop.workspace.sheets[0].accept(0)
    watch("First drawing", viewer.reset_view, is_idle)
    watch("Run", loop.run, is_idle)
    watch("Next", lambda: loop.step(1), is_idle)
    watch("Accept, until the next plane is redone", loop.accept, lambda: re.match("Segmenting: [1-9]|Est", status()))
    watch("Cancel", loop.jobs.cancel, is_idle)
    watch("Load SAM and encode", lambda: tool.setChecked(True), is_idle)
    for value in (2, 0, 2):
        centre = np.full((1, 2), options.side / 2)
        watch("Click", lambda value=value, centre=centre: tool.point_at(loop.workspace.place, centre, value), is_idle)
    loop.close_project()
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--planes", type=int, default=300)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--as", dest="form", choices=["stack", "layers", "project"], default="stack")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
