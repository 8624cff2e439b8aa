"""Zeiss CZI. A mosaic is stitched as it is read, in windows, and its scenes make a stack."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pylibCZIrw.czi import CziReader

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.image import Image
from napari_fewshot.io.file_array import from_windows, steps_in
from napari_fewshot.io.formats import ReadOptions, microscopes

_MIN_SIDE_OF_A_LEVEL = 1024

mask_suffix = microscopes.mask_suffix


def read(path: Path, _options: ReadOptions) -> Image:
    """Open the scenes that are like the first."""
    file = _File(path)
    return microscopes.join_alike(path, [file.scene(number) for number in file.scenes])


class _File:
    """An open CZI file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = reader = CziReader(str(path))
        weakref.finalize(self, reader.close)
        self._lock = threading.Lock()
        self.scenes = reader.scenes_bounding_rectangle or {None: reader.total_bounding_rectangle}
        self._ranges = {
            letter: range(*ends)
            for letter, ends in reader.total_bounding_box.items()
            if letter not in "XY" and len(range(*ends)) > 1
        }
        scaling = reader.metadata["ImageDocument"]["Metadata"].get("Scaling") or {}
        distances = (scaling.get("Items") or {}).get("Distance") or []
        self._spacings = {
            distance["@Id"]: float(distance.get("Value") or 0)
            for distance in (distances if isinstance(distances, list) else [distances])
        }

    def scene(self, number: int | None) -> Image:
        """Open one scene, with a pyramid if it is large."""
        box = self.scenes[number]
        pixel = self._reader.read((box.x, box.y, 1, 1), scene=number)
        is_colour = pixel.shape[-1] > 1
        letters = [*self._ranges, "Y", "X", *(["S"] if is_colour else [])]
        levels: list[Image] = []
        shrink = 1
        while not levels or min(box.h, box.w) // shrink >= _MIN_SIDE_OF_A_LEVEL:
            shape = (*map(len, self._ranges.values()), box.h // shrink, box.w // shrink)
            shape += (3,) if is_colour else ()
            read = partial(self._read, number, shrink)
            array = from_windows(self._path, shape, pixel.dtype, read)
            levels.append(microscopes.lettered_image(self._path, array, letters, self._spacings))
            shrink *= 4
        return replace(levels[0], levels=tuple(level.array for level in levels))

    def _read(self, scene: int | None, shrink: int, spans: Sequence[slice]) -> Array:
        count = len(self._ranges)
        rows, columns, *colours = spans[count:]
        box = self.scenes[scene]
        height = rows.stop - rows.start
        width = columns.stop - columns.start
        corner = (box.x + columns.start * shrink, box.y + rows.start * shrink)
        window = (*corner, width * shrink, height * shrink)
        steps = [values[span] for values, span in zip(self._ranges.values(), spans, strict=False)]
        planes = []
        for position in np.ndindex(*map(len, steps)):
            indices = (values[at] for values, at in zip(steps, position, strict=True))
            plane = dict(zip(self._ranges, indices, strict=True))
            with self._lock:
                pixels = self._reader.read(window, plane, scene, zoom=1 / shrink)
            pixels = pixels[:: rows.step, :: columns.step]
            # Colours are stored as blue, green and red.
            planes.append(pixels[..., 2::-1][..., colours[0]] if colours else pixels[..., 0])
        return np.reshape(planes, [len(steps_in(span)) for span in spans])
