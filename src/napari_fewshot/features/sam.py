"""Use SAM and SAM 2.1 through one interface: encode a picture once, then prompt it cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import load_pretrained, read_model_type, shared_network
from napari_fewshot.features.sam_checkpoint import CheckpointSam
from napari_fewshot.features.weights import Weights

if TYPE_CHECKING:
    from transformers import Sam2Config, SamModel

_TRAINED_SIDE = 1024
_SAM2_FEATURE_STRIDES = (4, 8, 16)


@dataclass
class Sam(Encoder):
    """Segment Anything, of either generation. A `.pth` checkpoint always runs at 1024 px."""

    def __post_init__(self) -> None:
        if self.weights.path.is_file():
            self.side = _TRAINED_SIDE

    @property
    def network(self) -> "CheckpointSam | HubSam":
        """The frozen network, loaded when first needed."""
        return shared_network("sam", self.weights, self.device, self._load, variant=self.side)

    def forward(self, pixels: Tensor) -> Sequence[Tensor]:
        """Run the image encoder."""
        return self.network.embed(pixels)

    @torch.no_grad()
    def prompt(
        self,
        embedding: Embedding,
        points: NDArray[np.float64],
        *,
        best_of_three: bool = False,
        is_box: bool = False,
    ) -> Tensor:
        """Segment one object, and return its logits on a (side / 4, side / 4) grid.

        `points` are (row, column) in the input square. They lie on the object or, with `is_box`,
        are its box's top left and bottom right. With `best_of_three`, SAM proposes three masks,
        and the one that it rates highest is returned.
        """
        parts = [self.device.tensor(part)[None] for part in embedding]
        xy = self.device.tensor(points[:, ::-1])
        logits, quality = self.network.decode(parts, xy, multimask=best_of_three, is_box=is_box)
        return logits[quality.argmax()].cpu()

    def _load(self) -> "CheckpointSam | HubSam":
        if self.weights.path.is_file():
            return CheckpointSam(self.weights)
        return HubSam(self.weights, self.side)


class HubSam(nn.Module):
    """SAM or SAM 2.1 in transformers' layout, adapted to an input of `side` pixels."""

    def __init__(self, weights: Weights, side: int) -> None:
        import transformers

        super().__init__()
        model_type = read_model_type(weights, ["sam", "sam2", "sam2_video"])
        self.is_first_generation = model_type == "sam"
        if self.is_first_generation:
            self.model = load_pretrained(transformers.SamModel, weights)
            _resize_first_generation(self.model, side)
        else:
            resize = partial(_resize_second_generation, side=side)
            self.model = load_pretrained(transformers.Sam2Model, weights, resize)

    def embed(self, pixels: Tensor) -> list[Tensor]:
        """Run the image encoder on a batch."""
        embedding = self.model.get_image_embeddings(pixels)
        return [embedding] if self.is_first_generation else list(embedding)

    def decode(
        self, parts: list[Tensor], xy: Tensor, *, multimask: bool, is_box: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the masks' logits, and the IoU that SAM predicts for each, for one prompt."""
        output = self.model(
            image_embeddings=parts[0] if self.is_first_generation else parts,
            input_points=None if is_box else xy[None, None],
            input_boxes=xy.reshape(1, 1, 4) if is_box else None,
            multimask_output=multimask,
        )
        return output.pred_masks[0, 0], output.iou_scores[0, 0]


def _resize_first_generation(model: "SamModel", side: int) -> None:
    """Resample SAM's learned positions to a new grid. Its relative positions adapt unaided."""
    grid = side // model.config.vision_config.patch_size
    encoder = model.vision_encoder
    positions = interpolate(encoder.pos_embed.movedim(-1, 1), (grid, grid), mode="bilinear")
    encoder.pos_embed = nn.Parameter(positions.detach().movedim(1, -1))
    encoder.patch_embed.image_size = (side, side)
    model.prompt_encoder.input_image_size = side
    model.prompt_encoder.image_embedding_size = (grid, grid)
    model.config.prompt_encoder_config.image_embedding_size = grid


def _resize_second_generation(config: "Sam2Config", side: int) -> None:
    """Set SAM 2.1's input size, which needs only its configuration."""
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_config.image_size = [side, side]
    config.vision_config.backbone_feature_sizes = [
        [side // stride, side // stride] for stride in _SAM2_FEATURE_STRIDES
    ]
