"""The demo where no window can open."""

import os
import sys
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from napari_fewshot.images.labels import overlay
from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.writing import write_labels
from napari_fewshot.sample import coins
from napari_fewshot.segmenter import fit


def why_no_window() -> str | None:
    if sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        return "there is no display"
    if not (find_spec("PyQt6") or find_spec("PySide6")):
        return "Qt is not installed (pip install PyQt6)"
    return None


def write_demo(folder: Path) -> tuple[Path, Path]:
    """Write the sample's masks, and a picture of them in which the reference comes first."""
    stack, labels = coins()
    labels[1:] = fit([(stack, labels)]).predict(stack[1:])
    masks, picture = folder / "coins-labels.tif", folder / "coins-overlay.png"
    write_labels(masks, labels)

    tiles = overlay(np.repeat(stack[..., None], 3, axis=-1), labels)
    content = BytesIO()
    Image.fromarray(np.vstack([np.hstack(list(row)) for row in np.split(tiles, 3)])).save(
        content, "PNG"
    )
    write_atomically(picture, content.getvalue())
    return masks, picture
