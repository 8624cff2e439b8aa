"""A project marks the masks that it writes, to tell them from the user's own: no run may replace those."""

import hashlib
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.image_file import naming
from napari_fewshot.io.writing import write_labels


class Stamps:
    """A stamp covers the pixels and the project's key, so a mask that is edited or comes from elsewhere has none."""

    def __init__(self, key_file: Path, *, is_new: bool) -> None:
        if not key_file.exists():  # Projects that began without a key have an empty one.
            write_atomically(key_file, uuid.uuid4().hex.encode() if is_new else b"")
        with naming(key_file):
            self._key = key_file.read_bytes()

    def write(self, file: Path, labels: NDArray[Any]) -> None:
        write_labels(file, labels, self._stamp(labels))

    def is_own(self, file: Path, labels: NDArray[Any]) -> bool:
        with naming(file), Image.open(file) as image:
            return bool(image.info.get("Software") == self._stamp(labels))

    def _stamp(self, labels: NDArray[Any]) -> str:
        return f"napari-fewshot {hashlib.sha256(self._key + np.ascontiguousarray(labels).tobytes()).hexdigest()[:32]}"
