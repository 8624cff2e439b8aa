"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from napari_fewshot.core.errors import FewshotError, one_line

_MAX_SUFFIX_LENGTH = 12


def write_atomically(path: Path, content: bytes) -> None:
    """Write some bytes to a file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or a folder to, which then takes the place of `path`.

    If the block raises, or writes nothing, `path` stays as it was.
    """
    draft = _hidden_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            _sync(draft)
            if draft.is_dir() and path.is_dir():
                _swap_folders(draft, path)
            elif draft.exists():
                draft.replace(path)
        finally:
            remove(draft)
    except OSError as error:
        raise FewshotError(f"Cannot write {path}: {error.strerror or one_line(error)}.") from error


def check_can_write_in(folder: Path) -> None:
    """Raise if a folder cannot be written in, so that a long job fails before it starts."""
    ancestors = (folder.absolute(), *folder.absolute().parents)
    existing = next(ancestor for ancestor in ancestors if ancestor.exists())
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise FewshotError(f"Cannot write in {folder}: {error.strerror}.") from error


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _hidden_beside(path: Path) -> Path:
    """Make up a name that keeps the suffixes, as libraries choose the format by them."""
    suffixes = "".join(path.suffixes[-2:])[-_MAX_SUFFIX_LENGTH:]
    return path.with_name(f".{uuid.uuid4().hex}.part{suffixes}")


def _sync(draft: Path) -> None:
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())


def _swap_folders(draft: Path, path: Path) -> None:
    """Replace a folder in two steps, as no system call replaces one that has files in it."""
    old = path.replace(_hidden_beside(path))
    try:
        draft.replace(path)
    except BaseException:
        old.replace(path)
        raise
    remove(old)
