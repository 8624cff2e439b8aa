"""Positive-negative alignment (Eq. 2): which of a target's patches look like the references' object."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

MAX_POINTS = 128


def unit_features(tokens: Tensor) -> Tensor:
    """(rows, columns, channels) to (patches, channels) whose dot products are the cosines C.

    Each channel is first normalised across the image's own patches, which tames DINOv2's few huge channels.
    """
    return normalize(normalize(tokens.flatten(0, 1), dim=0), dim=1)


def alignments(cosines: Tensor, foreground: Tensor, background: Tensor) -> Tensor:
    """A+, X+ and A- of one reference, (3, classes, target patches), from (reference, target) cosines.

    They are NaN where this reference shows none of the class, or nothing else.
    """
    mean_positive = foreground @ cosines / foreground.sum(1, keepdim=True)
    mean_negative = background @ cosines / background.sum(1, keepdim=True)
    best_positive = torch.stack([(share[:, None] * cosines).amax(0) for share in foreground])
    best_positive[foreground.sum(1) == 0] = torch.nan
    return torch.stack([mean_positive, best_positive, mean_negative])


def similarity(per_reference: Tensor, *, negatives: bool = True) -> Tensor:
    """S, (classes, target patches), from the stacked `alignments` of all references."""
    mean_positive, best_positive, mean_negative = per_reference.nanmean(0)
    positive = min_max(mean_positive * best_positive)
    return positive * (positive >= min_max(mean_negative)) if negatives else positive


def nearest_patches(cosines: Tensor, foreground: Tensor, background: Tensor) -> Tensor:
    """(2, classes, target patches): the best cosine to a patch with some of the class, and to one with none."""
    sides = torch.stack([foreground > 0, (foreground == 0) & (background > 0)]).flatten(0, 1)
    return torch.stack([cosines.where(side[:, None], -1).amax(0) for side in sides]).view(
        2, len(foreground), -1
    )


def is_present(per_reference: Tensor) -> Tensor:
    """Not in the paper: for each class, whether any patch is nearest to it, from the stacked `nearest_patches`."""
    own, other = per_reference.amax(0)
    return torch.any(own > other, 1)


def min_max(values: Tensor) -> Tensor:
    """Each row scaled to 0..1; a constant row becomes 0."""
    low, high = values.aminmax(dim=-1, keepdim=True)
    return ((values - low) / (high - low)).nan_to_num(0.0)


def matched_patches(scores: Tensor) -> Tensor:
    """The indices of the floor(sum S) best patches: at least one, unless S is all zero."""
    count = min(max(int(scores.sum()), 1), MAX_POINTS) if scores.any() else 0
    return scores.argsort(descending=True, stable=True)[:count]
