"""Embeddings by content: in memory within a budget, and on disk if asked."""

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

MEMORY_BUDGET = 2 * 2**30

_is_caching_off = ContextVar("is_caching_off", default=False)


@contextmanager
def without_caching() -> Iterator[None]:
    """Keep no new embedding in memory: a run over files sees each once, and its memory should stay flat."""
    token = _is_caching_off.set(True)
    try:
        yield
    finally:
        _is_caching_off.reset(token)


def embedding_key(picture: RGBImage, recipe: str) -> str:
    """`recipe` names everything but the pixels that the embedding depends on."""
    digest = hashlib.sha256(f"{recipe} {picture.shape}".encode())
    digest.update(np.ascontiguousarray(picture).data)
    return digest.hexdigest()


class EmbeddingCache:
    def __init__(self, budget: int) -> None:
        self._memory: LRUCache[str, Embedding] = LRUCache(budget, getsizeof=_bytes)
        self._lock = threading.Lock()
        self.computed = 0
        """How many embeddings have been put here."""

    def get(self, key: str, folder: Path | None) -> Embedding | None:
        with self._lock:
            embedding = self._memory.get(key)
        if folder is None:
            return embedding
        if embedding is not None:
            if not _file(folder, key).exists():
                _write(folder, key, embedding)
            return embedding
        try:
            stored = load(_file(folder, key).read_bytes())
        except (OSError, SafetensorError):
            return None
        embedding = tuple(stored[str(number)] for number in range(len(stored)))
        self._remember(key, embedding)
        return embedding

    def put(self, key: str, embedding: Embedding, folder: Path | None) -> None:
        self.computed += 1
        self._remember(key, embedding)
        if folder is not None:
            _write(folder, key, embedding)

    def clear(self) -> None:
        with self._lock:
            self._memory.clear()

    def _remember(self, key: str, embedding: Embedding) -> None:
        with self._lock:
            if _bytes(embedding) <= self._memory.maxsize and not _is_caching_off.get():
                self._memory[key] = embedding


def _bytes(embedding: Embedding) -> int:
    return sum(part.nbytes for part in embedding)


def _file(folder: Path, key: str) -> Path:
    return folder.expanduser() / f"{key}.safetensors"


def _write(folder: Path, key: str, embedding: Embedding) -> None:
    parts = {str(number): part.contiguous() for number, part in enumerate(embedding)}
    write_atomically(_file(folder, key), save(parts))


embeddings = EmbeddingCache(MEMORY_BUDGET)
