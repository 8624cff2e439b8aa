"""Find the target's patches that look like the references' object (Eq. 2).

Here `cosines` is (reference patches, target patches). `foreground` and `background` are the
reference's soft labels, each (classes, reference patches).
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

MAX_POINTS = 128


def unit_features(tokens: Tensor) -> Tensor:
    """Turn (rows, columns, channels) into (patches, channels) whose dot products are cosines.

    Each channel is first normalised across the image's patches, to tame DINOv2's few huge ones.
    """
    balanced = normalize(tokens.flatten(0, 1), dim=0)
    return normalize(balanced, dim=1)


def alignments(cosines: Tensor, foreground: Tensor, background: Tensor) -> Tensor:
    """Compute the paper's A+, X+ and A- for one reference: (3, classes, target patches).

    They are the mean and the best cosine to the class, and the mean cosine to its background.
    They are NaN where this reference shows none of the class, or nothing else.
    """
    mean_positive = foreground @ cosines / foreground.sum(1, keepdim=True)
    mean_negative = background @ cosines / background.sum(1, keepdim=True)
    best_positive = torch.stack([(coverage[:, None] * cosines).amax(0) for coverage in foreground])
    best_positive[foreground.sum(1) == 0] = torch.nan
    return torch.stack([mean_positive, best_positive, mean_negative])


def similarity(per_reference: Tensor, *, negatives: bool = True) -> Tensor:
    """Combine all references' stacked `alignments` into S: (classes, target patches), in 0..1.

    With `negatives`, a patch that is more like the background gets 0.
    """
    mean_positive, best_positive, mean_negative = per_reference.nanmean(0)
    positive = _min_max_scale(mean_positive * best_positive)
    if not negatives:
        return positive
    return torch.where(positive >= _min_max_scale(mean_negative), positive, 0)


def nearest_patches(cosines: Tensor, foreground: Tensor, background: Tensor) -> Tensor:
    """Find the best cosine to a patch with some of the class, and to one with none of it.

    The result is (2, classes, target patches).
    """

    def best_among(selections: Tensor) -> Tensor:
        per_class = [cosines.where(selected[:, None], -1).amax(0) for selected in selections]
        return torch.stack(per_class)

    has_class = foreground > 0
    is_background = (foreground == 0) & (background > 0)
    return torch.stack([best_among(has_class), best_among(is_background)])


def is_present(per_reference: Tensor) -> Tensor:
    """Tell for each class whether any patch is nearer to it than to its background.

    It takes all references' stacked `nearest_patches`. This test is not in the paper.
    """
    to_class, to_background = per_reference.amax(0)
    return torch.any(to_class > to_background, dim=1)


def matched_patches(scores: Tensor) -> Tensor:
    """Return the indices of the floor(sum S) best patches: at least one, unless S is all zero."""
    ranked = scores.argsort(descending=True, stable=True)
    if not scores.any():
        return ranked[:0]
    count = max(int(scores.sum()), 1)
    return ranked[: min(count, MAX_POINTS)]


def _min_max_scale(values: Tensor) -> Tensor:
    """Scale each row to 0..1. A constant row becomes 0."""
    low, high = values.aminmax(dim=-1, keepdim=True)
    return ((values - low) / (high - low)).nan_to_num(0.0)
