"""SAM from a `.pth` file in the original layout, as MedSAM and other fine-tunes are published."""

import pickle
from typing import Any

import torch
from torch import nn

from napari_fewshot.core.errors import one_line
from napari_fewshot.features.weights import Weights

_VARIANT_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}


class CheckpointSam(nn.Module):
    def __init__(self, weights: Weights) -> None:
        from segment_anything import sam_model_registry

        super().__init__()
        try:
            state = torch.load(weights.path, map_location="cpu", weights_only=True)
            state = state.get(
                "model", state
            )  # Training scripts save the optimiser beside the model.
            self.model = sam_model_registry[
                _VARIANT_BY_WIDTH[state["image_encoder.pos_embed"].shape[-1]]
            ]()
            self.model.load_state_dict(state)
        except pickle.UnpicklingError as error:
            raise weights.damaged(
                "the file holds more than plain weights, so it was not opened"
            ) from error
        except Exception as error:  # A foreign file can fail at any of these steps.
            raise weights.damaged(f"not SAM ViT-B, L or H: {one_line(error)}") from error

    def embed(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return [self.model.image_encoder(pixels)]

    def decode(
        self, parts: list[torch.Tensor], xy: torch.Tensor, three: bool, is_box: bool
    ) -> tuple[Any, Any]:
        positive = torch.ones(1, len(xy), device=xy.device)
        points, boxes = (None, xy.reshape(1, 4)) if is_box else ((xy[None], positive), None)
        sparse, dense = self.model.prompt_encoder(points=points, boxes=boxes, masks=None)
        logits, quality = self.model.mask_decoder(
            image_embeddings=parts[0],
            image_pe=self.model.prompt_encoder.get_dense_pe(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=three,
        )
        return logits[0], quality[0]
