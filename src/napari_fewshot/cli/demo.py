"""Run the demo into files, where no window can open."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.colours import overlay
from napari_fewshot.io.writing import write_labels
from napari_fewshot.pipeline.fitting import fit
from napari_fewshot.sample import coins

_ROWS = 3


def why_no_window() -> str | None:
    """Say why napari cannot open here, or return None if it can."""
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
    masks = folder / "coins-labels.tif"
    picture = folder / "coins-overlay.png"
    write_labels(masks, labels)

    tiles = overlay(np.repeat(stack[..., None], 3, axis=-1), labels)
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(tiles, _ROWS)])
    with replacing(picture) as draft:
        Image.fromarray(sheet).save(draft, "PNG")
    return masks, picture
