"""Refine the edges of a class's largest objects with SAM."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.sam import Sam

_MAX_OBJECTS = 4
_MIN_AREA_FRACTION = 0.0006
_MIN_IOU_WITH_SAM = 0.6
_VOTE_WEIGHT = 0.4
_FULL_VOTE_LOGIT = 4
# SAM votes only near the object: within a window of the side divided by this.
_WINDOWS_PER_SIDE = 13


def refine_edges(scores: Tensor, sam: Sam, embedding: Embedding) -> Tensor:
    """Add SAM's vote to one class's scores, (side, side), around its largest objects.

    Each object's box prompts SAM. The vote counts only if SAM finds much the same object.
    """
    side = len(scores)
    refined = scores.clone()
    objects, _ = ndimage.label(scores.numpy() > 0)
    areas = np.bincount(objects.ravel())[1:]
    boxes = ndimage.find_objects(objects)
    for index in np.argsort(-areas)[:_MAX_OBJECTS]:
        if areas[index] < _MIN_AREA_FRACTION * side**2:
            break
        mask = objects == index + 1
        sam_logits = _prompt_with_box(sam, embedding, boxes[index], side)
        sam_mask = sam_logits.numpy() > 0
        if (sam_mask & mask).sum() > _MIN_IOU_WITH_SAM * (sam_mask | mask).sum():
            vote = (sam_logits / _FULL_VOTE_LOGIT).clamp(-1, 1)
            nearby = torch.from_numpy(ndimage.maximum_filter(mask, side // _WINDOWS_PER_SIDE))
            refined += torch.where(nearby, _VOTE_WEIGHT * vote, 0)
    return refined


def _prompt_with_box(sam: Sam, embedding: Embedding, box: tuple[slice, slice], side: int) -> Tensor:
    """Return SAM's logits for a box. Both are on a (side, side) grid."""
    rows, columns = box
    corners = np.array([[rows.start, columns.start], [rows.stop, columns.stop]])
    logits = sam.prompt(embedding, corners * sam.side / side, is_box=True)
    return interpolate(logits[None, None], side, mode="bilinear")[0, 0]
