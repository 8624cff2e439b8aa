"""The file of a saved segmenter: safetensors with a JSON header. Opening one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_fewshot.core.arrays import NamedArrays
from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.io.atomic import write_atomically

FORMAT_VERSION = 3

_KINDS = {"method": "segmenter", "start_for": "pretrained start"}
"""The key of the header that tells each kind of file."""


def write_archive(path: Path, header: Mapping[str, object], arrays: NamedArrays) -> None:
    """Write a header and arrays. The file replaces only an earlier one of its own kind."""
    check_can_replace(path, _kind(header))
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "napari_fewshot_format": str(FORMAT_VERSION),
        "header": text,
        "sha256": checksum(text, contiguous),
    }
    write_atomically(path, save(contiguous, metadata))


def read_archive(path: Path) -> tuple[dict[str, Any], NamedArrays]:
    """Read a header and its arrays, and check that they are whole."""
    if not path.is_file():
        raise FewshotError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("napari_fewshot_format"))
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError, TypeError) as error:
        raise FewshotError(
            f"{path} is damaged, or is not a napari-fewshot file: {one_line(error)}"
        ) from error
    if metadata.get("sha256") != checksum(metadata.get("header", ""), arrays):
        raise FewshotError(f"{path} is damaged: its content does not match its checksum.")
    return json.loads(metadata["header"]), arrays


def check_can_replace(path: Path, kind: str | None) -> None:
    """Raise if `path` holds anything but a file of this kind, such as an image or a mask."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    try:
        is_replaceable = _kind(read_archive(path)[0]) == kind
    except FewshotError:
        is_replaceable = path.is_file() and path.suffix == ".fewshot"  # A damaged one.
    if not is_replaceable:
        raise FewshotError(f"{path} exists and is not a {kind}. Choose another name.")


def checksum(header: str, arrays: NamedArrays) -> str:
    """Return the SHA-256 of a header's text and of the arrays."""
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _kind(header: Mapping[str, object]) -> str | None:
    return next((kind for key, kind in _KINDS.items() if key in header), None)


def _check_version(path: Path, version: str | None) -> None:
    if version is None:
        raise FewshotError(f"{path} is not a napari-fewshot file.")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise FewshotError(
            f"{path} has format version {version}. Upgrade napari-fewshot to open it."
        )
