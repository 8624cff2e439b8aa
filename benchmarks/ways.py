"""One job through the API, the command or the widget, in this fresh process: ways.py WAY METHOD, in an input's folder.

It prints each step's seconds as JSON.
"""

import json
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

FILES = sorted(Path("images").iterdir())
figures = {}


@contextmanager
def timing(step):
    start = perf_counter()
    yield
    figures[step] = perf_counter() - start


def through_api(method):
    start, finished = perf_counter(), []
    with timing("all"):
        with timing("start-up"):
            from napari_fewshot import fit, watch
        segmenter = fit([("reference.tif", "labels.png")], method)
        with watch(
            lambda progress: (
                progress.task == "Segmenting planes" and finished.append(perf_counter())
            )
        ):
            found = [segmenter.predict(file) for file in FILES]
    figures["first"] = finished[0] - start
    from napari_fewshot import measure, segment_files
    from napari_fewshot.features.cache import embeddings
    from napari_fewshot.io.reading import read_labels

    labels = read_labels(Path("labels.png")).copy()
    labels[:20, :20] ^= True
    with timing("refit"):
        fit([("reference.tif", labels)], method)
    with timing("objects"):
        for file, each in zip(FILES, found, strict=True):
            measure(file, each, by="objects")
    with timing("save"):
        segmenter.save("api.fewshot")
    with timing("export"):
        segment_files(segmenter, FILES[0], "api", polygons=True)
    embeddings.clear()
    with timing("fit"):
        fit([("reference.tif", labels)], method)


def through_command(method):
    def fewshot(step, arguments):
        with timing(step):
            subprocess.run(
                [sys.executable, "-m", "napari_fewshot", *arguments.split()],
                check=True,
                capture_output=True,
            )

    reference = f"-r reference.tif labels.png --method {method}"
    fewshot("start-up", "--help")
    if len(FILES) > 1:
        fewshot("first", f"segment {FILES[0]} {reference} -o first")
    fewshot("all", f"segment images {reference} -o masks")
    fewshot("fit", f"fit {reference} -o command.fewshot")
    fewshot("objects", "measure images --masks masks --by objects -o objects.csv")
    fewshot("export", f"segment {FILES[0]} --model command.fewshot --polygons -o command")


def through_widget(method):
    """Photos are a project, with the reference accepted in it. A stack and a scene are layers."""
    import shutil

    import napari
    import numpy as np
    from PIL import Image
    from qtpy.QtCore import QEventLoop, QTimer

    def until(is_done):
        """Returns the longest time for which the window did not answer."""
        events, timer, ticks = QEventLoop(), QTimer(), [perf_counter()]
        timer.timeout.connect(lambda: (ticks.append(perf_counter()), is_done() and events.quit()))
        timer.start(20)
        events.exec()
        return np.diff(ticks).max()

    def is_idle():
        return not widget.is_running and not review.click_tool.jobs.is_busy

    viewer = napari.Viewer()
    until(lambda: True)
    with timing("start-up"):
        _, widget = viewer.window.add_plugin_dock_widget("napari-fewshot")
        until(lambda: True)
    loop, review, labels = (
        widget.loop,
        widget.open_review().panel,
        np.array(Image.open("labels.png"), np.uint8),
    )
    if len(FILES) > 1:
        shutil.copy("reference.tif", shutil.copytree("images", "project"))
        loop.open_project(Path("project"))
        until(is_idle)
        loop.workspace.sheets[-1].paint(0, labels > 0, 1)
        loop.workspace.sheets[-1].accept(0)
    else:
        image = viewer.open("reference.tif", plugin="napari-fewshot")[0]
        viewer.add_labels(labels, scale=image.scale, units=image.units)
        viewer.open(FILES[0], plugin="napari-fewshot")
    widget.method.choose(method)
    fits, shown = [], []
    loop.fitted.connect(lambda _: fits.append(perf_counter()))
    loop.workspace.changed.connect(
        lambda place: place and place.record.doubt is not None and shown.append(place)
    )
    until(lambda: not loop.workspace.project or loop.workspace.project.is_saved)

    with timing("all"):
        with timing("first"):
            loop.run()
            until(lambda: shown)
        figures["stall"] = until(is_idle)
    assert widget.status.text().startswith("Done"), widget.status.text()
    loop.go_to(place := shown[0])
    result = viewer.layers.selection.active
    with timing("objects"):
        review.measures.grouping.setCurrentIndex(1)
        review.measures.export(Path("widget.csv"))
        until(is_idle)
    with timing("save"):
        widget.segmenter_bar.as_adjusted.save("widget.fewshot")
    with timing("export"):
        for suffix in (FILES[0].suffix.replace("jpg", "png"), ".geojson"):
            result.save(f"widget{suffix}", plugin="napari-fewshot")

    from napari_fewshot.features.cache import embeddings

    for step in ("refit", "fit"):
        with timing(step):
            fits.clear()
            loop.run()
            until(lambda: fits)
        loop.jobs.cancel()
        until(is_idle)
        embeddings.clear()
    review.click_tool.setChecked(True)
    until(is_idle)
    with timing("click"):
        review.click_tool.point_at(place, np.array([place.sheet.plane_shape]) / 2, 1)
        until(is_idle)
    loop.close_project()
    viewer.close()


if __name__ == "__main__":
    way, method = sys.argv[1:]
    globals()[f"through_{way}"](method)
    peak = resource.getrusage(
        resource.RUSAGE_CHILDREN if way == "command" else resource.RUSAGE_SELF
    ).ru_maxrss
    print(json.dumps(figures | {"GB": peak / 1e6}))
