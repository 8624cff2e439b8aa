"""The container of a saved segmenter: safetensors with a JSON header. Opening one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.io.atomic import write_atomically

FORMAT_VERSION = 1

Arrays = Mapping[str, NDArray[Any]]


def write_archive(path: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "napari_fewshot_format": str(FORMAT_VERSION),
        "header": text,
        "sha256": checksum(text, arrays),
    }
    write_atomically(path, save(arrays, metadata))


def read_archive(path: Path) -> tuple[dict[str, Any], Arrays]:
    if not path.is_file():
        raise FewshotError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("napari_fewshot_format"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, TypeError) as error:
        raise FewshotError(
            f"{path} is damaged, or is not a napari-fewshot file: {one_line(error)}"
        ) from error
    if metadata.get("sha256") != checksum(metadata.get("header", ""), arrays):
        raise FewshotError(f"{path} is damaged: its content does not match its checksum.")
    return json.loads(metadata["header"]), arrays


def _check_version(path: Path, version: str | None) -> None:
    if version is None:
        raise FewshotError(f"{path} is not a napari-fewshot file.")
    if version != str(FORMAT_VERSION):
        raise FewshotError(
            f"{path} has format version {version}. Upgrade napari-fewshot to open it."
        )


def checksum(header: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
