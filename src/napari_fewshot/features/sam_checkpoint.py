"""Load SAM from a `.pth` file in the original layout, as MedSAM and other fine-tunes come."""

import pickle

import torch
from torch import Tensor, nn

from napari_fewshot.core.errors import one_line
from napari_fewshot.features.weights import Weights

_VARIANT_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}


class CheckpointSam(nn.Module):
    """SAM ViT-B, L or H from a checkpoint. Opening the file runs none of its code."""

    def __init__(self, weights: Weights) -> None:
        from segment_anything import sam_model_registry

        super().__init__()
        try:
            checkpoint = torch.load(weights.path, map_location="cpu", weights_only=True)
            # Training scripts save the optimiser beside the model.
            state = checkpoint.get("model", checkpoint)
            width = state["image_encoder.pos_embed"].shape[-1]
            build = sam_model_registry[_VARIANT_BY_WIDTH[width]]
            self.model = build()
            self.model.load_state_dict(state)
        except pickle.UnpicklingError as error:
            raise weights.damaged(
                "the file holds more than plain weights, so it was not opened"
            ) from error
        except Exception as error:  # A foreign file can fail at any of these steps.
            raise weights.damaged(f"not SAM ViT-B, L or H: {one_line(error)}") from error

    def embed(self, pixels: Tensor) -> list[Tensor]:
        """Run the image encoder on a batch."""
        return [self.model.image_encoder(pixels)]

    def decode(
        self, parts: list[Tensor], xy: Tensor, *, multimask: bool, is_box: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the masks' logits, and the IoU that SAM predicts for each, for one prompt."""
        prompt_encoder = self.model.prompt_encoder
        if is_box:
            sparse, dense = prompt_encoder(points=None, boxes=xy.reshape(1, 4), masks=None)
        else:
            on_object = torch.ones(1, len(xy), device=xy.device)
            sparse, dense = prompt_encoder(points=(xy[None], on_object), boxes=None, masks=None)
        logits, quality = self.model.mask_decoder(
            image_embeddings=parts[0],
            image_pe=prompt_encoder.get_dense_pe(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=multimask,
        )
        return logits[0], quality[0]
