"""Turn pictures into embeddings. This is the costly step, so it is batched and cached."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.features.cache import Embedding, embedding_key, embeddings
from napari_fewshot.features.device import Device, in_batches
from napari_fewshot.features.networks import normalise, resize_to_square
from napari_fewshot.features.weights import Weights, find_weights


@dataclass
class Encoder(ABC):
    """A frozen, pretrained network that encodes pictures. A subclass supplies `forward`."""

    name: str
    """The weights: a hub name or a local path."""
    side: int
    """Pictures are stretched to a square of this size."""
    device: Device
    cache_dir: Path | None = None
    """A folder that keeps the embeddings between runs."""

    @cached_property
    def weights(self) -> Weights:
        """The weights' files, downloaded when first needed."""
        return find_weights(self.name)

    @property
    def recipe(self) -> str:
        """All that an embedding depends on, apart from the pixels."""
        return f"{type(self).__name__} {self.weights.version} {self.side} {self.device.precision}"

    @abstractmethod
    def forward(self, pixels: torch.Tensor) -> Sequence[torch.Tensor]:
        """Run the network on normalised pixels, (batch, 3, side, side).

        Return the embedding's parts, each with the batch as its first axis.
        """

    def encode(self, pictures: Sequence[RGBImage]) -> list[Embedding]:
        """Return each picture's embedding, on the CPU, computing only those not in the cache.

        The embeddings are shared with the cache, so do not change them in place.
        """
        keys = [embedding_key(picture, self.recipe) for picture in pictures]
        found: dict[str, Embedding] = {}
        missing: dict[str, RGBImage] = {}
        for key, picture in zip(keys, pictures, strict=True):
            cached = embeddings.get(key, self.cache_dir)
            if cached:
                found[key] = cached
            else:
                missing[key] = picture

        computed = in_batches(self._encode_batch, list(missing.values()), self.device.batch_size)
        for key, embedding in zip(missing, computed, strict=True):
            embeddings.put(key, embedding, self.cache_dir)
            found[key] = embedding
        return [found[key] for key in keys]

    def _encode_batch(self, pictures: Sequence[RGBImage]) -> list[Embedding]:
        pixels = torch.stack([resize_to_square(picture, self.side) for picture in pictures])
        with torch.no_grad(), self.device.autocast():
            parts = self.forward(normalise(self.device.tensor(pixels)))
        # A copy, or one cached embedding would keep its whole batch alive.
        return [
            tuple(part[index].to("cpu", copy=True) for part in parts)
            for index in range(len(pictures))
        ]
