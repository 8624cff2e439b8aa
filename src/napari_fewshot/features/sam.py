"""SAM and SAM 2.1 behind one interface: encode a picture once, then prompt it cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import interpolate

from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import load_pretrained, read_model_type, shared_network
from napari_fewshot.features.sam_checkpoint import CheckpointSam
from napari_fewshot.features.weights import Weights

_TRAINED_SIDE = 1024


@dataclass
class Sam(Encoder):
    def __post_init__(self) -> None:
        if self.weights.path.is_file():
            self.side = _TRAINED_SIDE

    @property
    def network(self) -> Any:
        return shared_network("sam", self.weights, self.device, self._load, variant=self.side)

    def forward(self, pixels: torch.Tensor) -> Sequence[torch.Tensor]:
        parts: Sequence[torch.Tensor] = self.network.embed(pixels)
        return parts

    @torch.no_grad()
    def prompt(
        self,
        embedding: Embedding,
        points: NDArray[np.float64],
        *,
        best_of_three: bool = False,
        is_box: bool = False,
    ) -> torch.Tensor:
        """Mask logits on a (side / 4, side / 4) grid, for (row, column) in the input square.

        These are points on the object, or a box's top left and bottom right.
        """
        parts = [self.device.tensor(part)[None] for part in embedding]
        logits, quality = self.network.decode(
            parts, self.device.tensor(points[:, ::-1]), best_of_three, is_box
        )
        best: torch.Tensor = logits[quality.argmax()]
        return best.cpu()

    def _load(self) -> nn.Module:
        if self.weights.path.is_file():
            return CheckpointSam(self.weights)
        return _HubSam(self.weights, self.side)


class _HubSam(nn.Module):
    """Either generation, in transformers' layout."""

    def __init__(self, weights: Weights, side: int) -> None:
        import transformers

        super().__init__()
        self.is_first_generation = read_model_type(weights, ["sam", "sam2", "sam2_video"]) == "sam"
        if self.is_first_generation:
            self.model = load_pretrained(transformers.SamModel, weights)
            _resize_first_generation(self.model, side)
        else:
            self.model = load_pretrained(
                transformers.Sam2Model, weights, partial(_resize_second_generation, side)
            )

    def embed(self, pixels: torch.Tensor) -> Any:
        embedding = self.model.get_image_embeddings(pixels)
        return [embedding] if self.is_first_generation else embedding

    def decode(
        self, parts: list[torch.Tensor], xy: torch.Tensor, three: bool, is_box: bool
    ) -> tuple[Any, Any]:
        output = self.model(
            image_embeddings=parts[0] if self.is_first_generation else parts,
            multimask_output=three,
            **(
                {"input_boxes": xy.reshape(1, 1, 4)} if is_box else {"input_points": xy[None, None]}
            ),
        )
        return output.pred_masks[0, 0], output.iou_scores[0, 0]


def _resize_first_generation(model: Any, side: int) -> None:
    """Resample the learned positions to the new grid. The relative positions already adapt to it."""
    encoder, prompts = model.vision_encoder, model.prompt_encoder
    grid = side // model.config.vision_config.patch_size
    positions = interpolate(encoder.pos_embed.movedim(-1, 1), (grid, grid), mode="bilinear")
    encoder.pos_embed = nn.Parameter(positions.detach().movedim(1, -1))
    encoder.patch_embed.image_size = (side, side)
    prompts.input_image_size, prompts.image_embedding_size = side, (grid, grid)
    model.config.prompt_encoder_config.image_embedding_size = grid


def _resize_second_generation(side: int, config: Any) -> None:
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_config.image_size = [side, side]
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
