"""Cache embeddings by their content: in memory within a budget, and on disk if asked."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import torch
from cachetools import LRUCache
from safetensors import SafetensorError
from safetensors.torch import load, save

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.io.atomic import write_atomically

Embedding = tuple[torch.Tensor, ...]
"""What an encoder makes of one picture. SAM 2.1 gives three feature maps; the others give one."""

MEMORY_BUDGET = 2 * 2**30
"""In bytes."""

_is_caching_off = ContextVar("is_caching_off", default=False)


@contextmanager
def without_caching() -> Iterator[None]:
    """Keep no new embedding in memory inside this block.

    A run over files sees each picture once, and its memory should stay flat.
    """
    token = _is_caching_off.set(True)
    try:
        yield
    finally:
        _is_caching_off.reset(token)


def embedding_key(picture: RGBImage, recipe: str) -> str:
    """Hash a picture together with `recipe`, which names all else that its embedding depends on."""
    digest = hashlib.sha256(f"{recipe} {picture.shape}".encode())
    digest.update(np.ascontiguousarray(picture).data)
    return digest.hexdigest()


class EmbeddingCache:
    """The most recently used embeddings, up to `budget` bytes. Threads may share it."""

    def __init__(self, budget: int) -> None:
        self._memory: LRUCache[str, Embedding] = LRUCache(budget, getsizeof=_size_in_bytes)
        self._lock = threading.Lock()
        self.computed = 0
        """How many embeddings have been put here."""

    def get(self, key: str, folder: Path | None) -> Embedding | None:
        """Look an embedding up in memory and then in `folder`, and copy it to where it is not."""
        with self._lock:
            embedding = self._memory.get(key)
        if folder is None:
            return embedding
        if embedding is None:
            embedding = _read(folder, key)
            if embedding is not None:
                self._remember(key, embedding)
        elif not _file(folder, key).exists():
            _write(folder, key, embedding)
        return embedding

    def put(self, key: str, embedding: Embedding, folder: Path | None) -> None:
        """Store a new embedding in memory, and in `folder` if there is one."""
        self.computed += 1
        self._remember(key, embedding)
        if folder is not None:
            _write(folder, key, embedding)

    def clear(self) -> None:
        """Empty the memory. Files stay."""
        with self._lock:
            self._memory.clear()

    def _remember(self, key: str, embedding: Embedding) -> None:
        with self._lock:
            fits = _size_in_bytes(embedding) <= self._memory.maxsize
            if fits and not _is_caching_off.get():
                self._memory[key] = embedding


def _size_in_bytes(embedding: Embedding) -> int:
    return sum(part.nbytes for part in embedding)


def _file(folder: Path, key: str) -> Path:
    return folder.expanduser() / f"{key}.safetensors"


def _read(folder: Path, key: str) -> Embedding | None:
    """Read an embedding. A damaged file counts as missing, so that it is computed again."""
    try:
        parts = load(_file(folder, key).read_bytes())
    except (OSError, SafetensorError):
        return None
    return tuple(parts[str(index)] for index in range(len(parts)))


def _write(folder: Path, key: str, embedding: Embedding) -> None:
    parts = {str(index): part.contiguous() for index, part in enumerate(embedding)}
    write_atomically(_file(folder, key), save(parts))


embeddings = EmbeddingCache(MEMORY_BUDGET)
"""The cache that every encoder shares."""
