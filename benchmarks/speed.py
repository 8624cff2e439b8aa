"""Time a method through the API, the command and the widget. Run it on an idle machine.

python benchmarks/speed.py METHOD [--preset P] [--images N] [--side PIXELS] [--through api command widget]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from napari_fewshot import fit
from napari_fewshot.backbones.cache import embeddings
from napari_fewshot.sample import coins


def make_images(count, side):
    """The sample's reference, its labels and `count` targets, no two alike."""
    stack, labels = coins()
    planes = [np.roll(stack[number % len(stack)], number // len(stack), 0) for number in range(count + 1)]
    images = [np.array(Image.fromarray(plane).resize((side, side))) for plane in planes]
    return images[0], np.array(Image.fromarray(labels[0]).resize((side, side), Image.Resampling.NEAREST)), images[1:]


def through_api(reference, labels, targets, method, preset):
    start = perf_counter()
    segmenter = fit([(reference, labels)], method, preset=preset)
    fitted = perf_counter()
    for target in targets:
        segmenter.predict(target)
    return f"(fit {fitted - start:.2f} s, then {(perf_counter() - fitted) / len(targets):.2f} s an image)"


def through_command(reference, labels, targets, method, preset):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for name, image in {"a": reference, "b": labels, **{f"in/{n}": each for n, each in enumerate(targets)}}.items():
            Image.fromarray(image).save(Path(folder, f"{name}.png"), compress_level=1)
        arguments = f"-m napari_fewshot segment in -r a.png b.png -o out --method {method} --preset {preset}"
        subprocess.run([sys.executable, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return "(with writing the inputs, starting Python and loading the models)"


def through_widget(reference, labels, targets, method, preset):
    import napari
    from qtpy.QtCore import QEventLoop, QTimer

    viewer = napari.Viewer()
    viewer.add_image(reference)
    viewer.add_labels(labels)
    viewer.add_image(np.stack(targets))
    _, widget = viewer.window.add_plugin_dock_widget("napari-fewshot")
    widget.method.choose(method)
    widget.method.forms[method].fields["preset"].value = preset
    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(lambda: widget.is_running or loop.quit())
    start = perf_counter()
    widget.run_button.click()
    timer.start(50)
    loop.exec()
    outcome = f"({perf_counter() - start:.2f} s from Run to '{widget.status.text()}')"
    viewer.close()
    return outcome


def main():
    ways = {"api": through_api, "command": through_command, "widget": through_widget}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("--preset", default="light")
    parser.add_argument("--images", type=int, default=10)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--through", nargs="+", choices=ways, default=list(ways))
    options = parser.parse_args()

    reference, labels, targets = make_images(options.images, options.side)
    quickly = {"steps": 1} if options.method == "mpa" else {}
    fit([(reference, labels)], options.method, preset=options.preset, **quickly)  # Loads the models.
    for name in options.through:
        embeddings.clear()
        start = perf_counter()
        detail = ways[name](reference, labels, targets, options.method, options.preset)
        print(f"{options.method} {options.preset} {name}: {perf_counter() - start:.2f} s {detail}", flush=True)


if __name__ == "__main__":
    main()
