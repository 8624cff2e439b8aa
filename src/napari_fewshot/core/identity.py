"""Tell whether files are the same, by their content or, more quickly, by their dates."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from napari_fewshot.core.progress import raise_if_cancelled

_BYTES_AT_ONCE = 4 * 2**20


def content_digest(files: Iterable[Path]) -> str:
    """Return a checksum of what the files hold. Their names and dates do not count."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while content := stream.read(_BYTES_AT_ONCE):
                raise_if_cancelled()
                digest.update(content)
    return digest.hexdigest()


def signature(files: Iterable[Path]) -> str:
    """Return a text that changes whenever one of the files is written, replaced or renamed."""
    statuses = [file.stat() for file in files]
    facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in statuses]
    return hashlib.sha256(repr(facts).encode()).hexdigest()
