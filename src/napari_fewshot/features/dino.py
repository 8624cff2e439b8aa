"""DINOv2, with or without registers."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, scaled_dot_product_attention

from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import load_pretrained, read_model_type, shared_network

PATCH_SIDE = 14

_MODEL_CLASSES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}


class Dino(Encoder):
    """The embedding is the last block's patch tokens before the final LayerNorm: (rows, columns, channels)."""

    @property
    def network(self) -> Any:
        return shared_network("dino", self.weights, self.device, self._load)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self._patch_tokens(pixels)[-1:]

    def _patch_tokens(self, pixels: Tensor) -> list[Tensor]:
        """After each block, without the class token and the registers."""
        network = self.network
        grid = self.side // network.config.patch_size
        tokens, after_blocks = network.embeddings(pixels), []
        for block in network.encoder.layer:
            tokens = block(tokens)
            after_blocks.append(tokens[:, -grid * grid :].unflatten(1, (grid, grid)))
        return after_blocks

    def _load(self) -> Any:
        import transformers

        model_type = read_model_type(self.weights, list(_MODEL_CLASSES))
        transformers.AttentionInterface.register("fewshot", _attend)
        return load_pretrained(
            getattr(transformers, _MODEL_CLASSES[model_type]), self.weights, attention="fewshot"
        )


class DinoQuarters(Dino):
    """The embedding joins the patch tokens after each quarter of the blocks, normalised to unit length in all."""

    def forward(self, pixels: Tensor) -> list[Tensor]:
        norm, after_blocks = self.network.layernorm, self._patch_tokens(pixels)
        quarter = len(after_blocks) // 4
        return [
            torch.cat(
                [normalize(norm(each), dim=-1) for each in after_blocks[quarter - 1 :: quarter]], -1
            )
            / 2
        ]


def _attend(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, None]:
    """On a CPU in bfloat16, plain products take less than half the time of PyTorch's fused attention."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        heads = zip(
            *(each.split(2, 1) for each in (query * query.shape[-1] ** -0.5, key, value)),
            strict=True,
        )
        attended = torch.cat(
            [(queries @ keys.mT).softmax(-1) @ values for queries, keys, values in heads], 1
        )
    else:
        attended = scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).contiguous(), None
