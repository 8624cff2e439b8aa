"""The costly step: pictures to embeddings, in batches, each picture once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.features.cache import Embedding, embedding_key, embeddings
from napari_fewshot.features.device import Device, in_batches
from napari_fewshot.features.networks import normalise, stretch
from napari_fewshot.features.weights import Weights, find_weights


@dataclass
class Encoder(ABC):
    name: str
    """A hub name or a local path."""
    side: int
    """Pictures are stretched to a square of this size."""
    device: Device
    cache_dir: Path | None = None

    @cached_property
    def weights(self) -> Weights:
        return find_weights(self.name)

    @property
    def recipe(self) -> str:
        """All that an embedding depends on, but for the pixels."""
        return f"{type(self).__name__} {self.weights.version} {self.side} {self.device.precision}"

    @abstractmethod
    def forward(self, pixels: torch.Tensor) -> Sequence[torch.Tensor]:
        """The parts of the embeddings of a normalised (batch, 3, side, side), each with the batch first."""

    def encode(self, pictures: Sequence[RGBImage]) -> list[Embedding]:
        """Embeddings on the CPU. They are shared with the cache: do not change them in place."""
        keys = [embedding_key(picture, self.recipe) for picture in pictures]
        found = {key: cached for key in keys if (cached := embeddings.get(key, self.cache_dir))}
        missing = {
            key: picture for key, picture in zip(keys, pictures, strict=True) if key not in found
        }
        computed = in_batches(self._compute, list(missing.values()), self.device.batch_size)
        for key, embedding in zip(missing, computed, strict=True):
            embeddings.put(key, embedding, self.cache_dir)
            found[key] = embedding
        return [found[key] for key in keys]

    def _compute(self, pictures: Sequence[RGBImage]) -> list[Embedding]:
        pixels = torch.stack([stretch(picture, self.side) for picture in pictures])
        with torch.no_grad(), self.device.autocast():
            parts = self.forward(normalise(self.device.tensor(pixels)))
        # A copy, or one cached embedding would keep its whole batch alive.
        return [
            tuple(part[number].to("cpu", copy=True) for part in parts)
            for number in range(len(pictures))
        ]
