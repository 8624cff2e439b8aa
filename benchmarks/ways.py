"""Time one job through the API, the command or the widget, in this fresh process.

Call `ways.py WAY METHOD` in an input's folder. It prints each step's seconds as JSON.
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
                progress.task.startswith("Segmenting")
                and progress.done
                and finished.append(perf_counter())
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

    from napari_fewshot import open_in_napari

    def until(is_done):
        """Returns the longest time for which the window did not answer."""
        events, timer, ticks = QEventLoop(), QTimer(), [perf_counter()]
        timer.timeout.connect(lambda: (ticks.append(perf_counter()), is_done() and events.quit()))
        timer.start(20)
        events.exec()
        return np.diff(ticks).max()

    def is_idle():
        return not widget.is_running and not review.click_tool.jobs.queue.is_busy

    viewer = napari.Viewer()
    until(lambda: True)
    with timing("start-up"):
        _, widget = viewer.window.add_plugin_dock_widget("napari-fewshot")
        until(lambda: True)
    session, workspace, review = widget.session, widget.workspace, widget.open_review()
    labels = np.array(Image.open("labels.png"), np.uint8)
    if len(FILES) > 1:
        shutil.copy("reference.tif", shutil.copytree("images", "project"))
        session.open_project(Path("project"))
        until(is_idle)
        reference = session.annotations[-1]
        reference.paint(reference.image.plane(), labels > 0, 1)
        reference.accept(reference.image.plane())
    else:
        image = open_in_napari(viewer, "reference.tif")[0]
        viewer.add_labels(labels, scale=image.scale, units=image.units)
        open_in_napari(viewer, FILES[0])
    widget.method.choose(method)
    shown = []
    session.about_to_write.connect(lambda _, result: shown.append(result.prediction.region))
    until(lambda: not session.project or session.project.autosave.is_saved)

    with timing("all"):
        with timing("first"):
            session.run()
            until(lambda: shown)
        figures["stall"] = until(is_idle)
    assert widget.status.text().startswith("Done"), widget.status.text()
    plane = shown[0].plane
    workspace.go_to(shown[0])
    result = viewer.layers.selection.active
    with timing("objects"):
        review.measures.grouping.setCurrentIndex(1)
        review.measures.export(Path("widget.csv"))
        until(is_idle)
    with timing("save"):
        session.adjusted_segmenter().save("widget.fewshot")
    with timing("export"):
        for suffix in (FILES[0].suffix.replace("jpg", "png"), ".geojson"):
            result.save(f"widget{suffix}", plugin="napari-fewshot")

    from napari_fewshot.features.cache import embeddings

    for step in ("refit", "fit"):
        with timing(step):
            before = session.segmenter
            session.run()
            until(lambda before=before: session.segmenter is not before)
        session.jobs.cancel()
        until(is_idle)
        embeddings.clear()
    review.click_tool.setChecked(True)
    until(is_idle)
    with timing("click"):
        review.click_tool.point_at(plane, np.array([plane.shape]) / 2, 1)
        until(is_idle)
    workspace.close_project()
    viewer.close()


if __name__ == "__main__":
    way, method = sys.argv[1:]
    globals()[f"through_{way}"](method)
    peak = resource.getrusage(
        resource.RUSAGE_CHILDREN if way == "command" else resource.RUSAGE_SELF
    ).ru_maxrss
    print(json.dumps(figures | {"GB": peak / 1e6}))
