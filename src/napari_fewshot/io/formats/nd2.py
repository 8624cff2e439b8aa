"""Nikon ND2, read a frame at a time."""

import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import nd2
import numpy as np

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.image import Image
from napari_fewshot.io.file_array import from_windows, steps_in
from napari_fewshot.io.formats import ReadOptions, microscopes

_FRAME_LETTERS = "CYXS"
_MICROMETRE = 1e-6
_MILLISECOND = 1e-3

mask_suffix = microscopes.mask_suffix


def read(path: Path, _options: ReadOptions) -> Image:
    """Open an experiment. Its stage positions are a stack axis."""
    file = nd2.ND2File(path)
    loops = [size for letter, size in file.sizes.items() if letter not in _FRAME_LETTERS]
    frame_shape = file.shape[len(loops) :]
    lock = threading.Lock()

    def read_frames(spans: Sequence[slice]) -> Array:
        numbers = np.arange(np.prod(loops, dtype=int)).reshape(loops)[*spans[: len(loops)]]
        with lock:
            # Copied, as a frame is a view of the mapped file.
            frames = [
                file.read_frame(int(number)).reshape(frame_shape)[*spans[len(loops) :]].copy()
                for number in np.ravel(numbers)
            ]
        return np.reshape(frames, [len(steps_in(span)) for span in spans])

    array = from_windows(path, file.shape, file.dtype, read_frames)
    weakref.finalize(array, file.close)
    return microscopes.lettered_image(path, array, list(file.sizes), _spacings(file))


def _spacings(file: nd2.ND2File) -> dict[str, float]:
    """An axis that is not calibrated is given a size of 1 all the same."""
    channels = getattr(file.metadata, "channels", None)
    calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
    spacings = {
        letter: size * _MICROMETRE
        for letter, size, is_known in zip("XYZ", file.voxel_size(), calibrated, strict=True)
        if is_known
    }
    for loop in file.experiment:
        if loop.type == "TimeLoop":
            spacings["T"] = loop.parameters.periodMs * _MILLISECOND
    return spacings
