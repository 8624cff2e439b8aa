"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_fewshot.errors import FewshotError, one_line


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden place to write a file or a folder, which then takes the place of `path`, unless nothing is there."""
    draft, old = (path.with_name(f".{uuid.uuid4().hex}.part{''.join(path.suffixes[-2:])[-12:]}") for _ in range(2))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if draft.is_file():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            if draft.is_dir() and path.is_dir():
                path.replace(old)
            if draft.exists():
                draft.replace(path)
        finally:
            remove(draft)
            remove(old)
    except OSError as error:
        raise FewshotError(f"Cannot write {path}: {error.strerror or one_line(error)}.") from error


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
