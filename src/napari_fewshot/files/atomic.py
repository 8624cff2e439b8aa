"""Write a file whole or not at all."""

import os
import uuid
from pathlib import Path

from napari_fewshot.errors import FewshotError


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FewshotError(f"Cannot write {path}: {error.strerror}.") from error
