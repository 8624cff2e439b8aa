"""Encode pictures with DINOv2, with or without registers."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import load_pretrained, read_model_type, shared_network

if TYPE_CHECKING:
    from transformers import PreTrainedModel

PATCH_SIDE = 14
"""In pixels of the network's input."""
QUARTERS = 4

_MODEL_CLASSES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}
_ATTENTION_NAME = "fewshot"
_HEADS_AT_ONCE = 2


class Dino(Encoder):
    """Encode a picture as the last block's patch tokens: (rows, columns, channels).

    They are taken before the final LayerNorm.
    """

    @property
    def network(self) -> "PreTrainedModel":
        """The frozen network, loaded when first needed."""
        return shared_network("dino", self.weights, self.device, self._load)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Compute the last block's patch tokens."""
        return [self._patch_tokens(pixels)[-1]]

    def _patch_tokens(self, pixels: Tensor) -> list[Tensor]:
        """Compute the patch tokens after every block, each as (batch, rows, columns, channels)."""
        network = self.network
        grid = self.side // network.config.patch_size
        tokens = network.embeddings(pixels)
        per_block = []
        for block in network.encoder.layer:
            tokens = block(tokens)
            patches = tokens[:, -grid * grid :]  # The class token and the registers come first.
            per_block.append(patches.unflatten(1, (grid, grid)))
        return per_block

    def _load(self) -> "PreTrainedModel":
        import transformers

        model_type = read_model_type(self.weights, list(_MODEL_CLASSES))
        model_class = getattr(transformers, _MODEL_CLASSES[model_type])
        transformers.AttentionInterface.register(_ATTENTION_NAME, _attention)
        return load_pretrained(model_class, self.weights, attention=_ATTENTION_NAME)


class DinoQuarters(Dino):
    """Encode a picture as the patch tokens after each quarter of the blocks, concatenated.

    The embedding is (rows, columns, 4 * channels), and every patch's vector has unit length.
    """

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Compute and concatenate the four sets of patch tokens."""
        layer_norm = self.network.layernorm
        per_block = self._patch_tokens(pixels)
        step = len(per_block) // QUARTERS
        quarters = [normalize(layer_norm(tokens), dim=-1) for tokens in per_block[step - 1 :: step]]
        return [torch.cat(quarters, dim=-1) / QUARTERS**0.5]


def _attention(
    _module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: object, **__: object
) -> tuple[Tensor, None]:
    """Compute attention for transformers, in the way that is fastest on the device."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        attended = _unfused_attention(query, key, value)
    else:
        attended = scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).contiguous(), None


def _unfused_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend with plain products. On a CPU in bfloat16, the fused kernel takes twice as long."""
    scaled_query = query * query.shape[-1] ** -0.5
    groups = zip(
        torch.split(scaled_query, _HEADS_AT_ONCE, dim=1),
        torch.split(key, _HEADS_AT_ONCE, dim=1),
        torch.split(value, _HEADS_AT_ONCE, dim=1),
        strict=True,
    )
    attended = [(queries @ keys.mT).softmax(-1) @ values for queries, keys, values in groups]
    return torch.cat(attended, dim=1)
