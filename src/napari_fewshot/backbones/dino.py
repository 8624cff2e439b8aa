"""DINOv2, with or without registers."""

from typing import Any

import torch

from napari_fewshot.backbones.encoder import Encoder
from napari_fewshot.backbones.networks import load_pretrained, read_model_type, shared_network

_MODEL_CLASSES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}


class Dino(Encoder):
    """The embedding is the last block's patch tokens before the final LayerNorm: (rows, columns, channels)."""

    @property
    def network(self) -> Any:
        return shared_network("dino", self.weights, self.device, self._load)

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        network = self.network
        tokens = network.embeddings(pixels)
        for block in network.encoder.layer:
            tokens = block(tokens)
        grid = self.side // network.config.patch_size
        return [tokens[:, -grid * grid :].unflatten(1, (grid, grid))]

    def _load(self) -> Any:
        import transformers

        model_type = read_model_type(self.weights, list(_MODEL_CLASSES))
        return load_pretrained(getattr(transformers, _MODEL_CLASSES[model_type]), self.weights)
