"""SAM's opinion on the edges of a class's largest objects."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.sam import Sam

_MOST_OBJECTS = 4
_SMALLEST_SHARE = 0.0006
_LEAST_AGREEMENT = 0.6


def refine_edges(scores: Tensor, sam: Sam, embedding: Embedding) -> Tensor:
    """Prompt with each object's box. Where SAM sees the same object, it gets a vote near it. `scores` is square."""
    side, refined = len(scores), scores.clone()
    objects, _ = ndimage.label(scores.numpy() > 0)
    areas, boxes = np.bincount(objects.ravel())[1:], ndimage.find_objects(objects)
    for number in np.argsort(-areas)[:_MOST_OBJECTS]:
        if areas[number] < _SMALLEST_SHARE * side**2:
            break
        (rows, columns), own = boxes[number], objects == number + 1
        corners = (
            np.array([[rows.start, columns.start], [rows.stop, columns.stop]]) * sam.side / side
        )
        logits = interpolate(
            sam.prompt(embedding, corners, is_box=True)[None, None], side, mode="bilinear"
        )[0, 0]
        found = logits.numpy() > 0
        if (found & own).sum() > _LEAST_AGREEMENT * (found | own).sum():
            refined += (
                0.4
                * (logits / 4).clamp(-1, 1)
                * torch.from_numpy(ndimage.maximum_filter(own, side // 13))
            )
    return refined
