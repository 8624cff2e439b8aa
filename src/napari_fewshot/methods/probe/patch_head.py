"""Find a class patch by patch, with a kernel ridge and a linear ridge on DINOv2's tokens."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from napari_fewshot.core.arrays import NamedArrays

_MAX_PATCHES = 2048
_KERNEL_PENALTY = 0.1
_LINEAR_PENALTY = 1.0
_KERNEL_SHARPNESS = 2
# One for each quarter of the blocks. The last carries over best to other images.
_QUARTER_WEIGHTS = torch.tensor([0.8, 0.8, 0.8, 1.6])
_MAX_COVERAGE_QUANTILE = 0.95
_EPSILON = 1e-6
_MIN_SAMPLE_WEIGHT = 1e-9

# `calibrate` takes the object's level from the best 1/128 of the patches, and the background's
# from the worst 1/10. Its cut is a weighted sum of the two levels, plus an offset.
_PATCHES_PER_OBJECT_PATCH = 128
_PATCHES_PER_BACKGROUND_PATCH = 10
_CUT_OBJECT_WEIGHT = 0.3
_CUT_BACKGROUND_WEIGHT = 0.6
_CUT_OFFSET = 0.25
_MIN_HALF_RANGE = 0.2

# The fields' names in a saved segmenter, in order. These are a file format.
_STORED_NAMES = ("support", "kernel_weights", "linear_weights", "fullest")


class PatchHead(NamedTuple):
    """Two ridge regressions on unit-length tokens, whose scores are averaged."""

    support: Tensor
    """(patches, channels): the references' tokens, times `_QUARTER_WEIGHTS`."""
    kernel_weights: Tensor
    """(patches, classes)"""
    linear_weights: Tensor
    """(channels, classes)"""
    max_coverage: Tensor
    """(classes,): the fraction of a patch that a score of 1 stands for.

    It is below 1 for objects that are thinner than a patch.
    """

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Rebuild a head from what `to_arrays` returned."""
        return cls(*(torch.tensor(arrays[name]) for name in _STORED_NAMES))

    def to_arrays(self) -> NamedArrays:
        """Return the arrays to save."""
        return {name: tensor.numpy() for name, tensor in zip(_STORED_NAMES, self, strict=True)}

    def score(self, tokens: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """Score tokens, (patches, channels), for every class: (classes, patches).

        On the references, scores are near 1 for the class and near -1 elsewhere.
        """
        # The mean is kept out of the product, so that a low precision is spent on what differs.
        mean = tokens.mean(0)
        centred = (tokens - mean).to(precision)
        cosines = dot_products(centred, self.support.to(precision)).float()
        cosines += self.support @ mean
        kernel_scores = _kernel_in_place(cosines) @ self.kernel_weights
        linear_scores = tokens @ self.linear_weights
        return ((kernel_scores + linear_scores) / 2).T


def fit_patch_head(
    tokens: Sequence[Tensor], soft_labels: Tensor, generator: torch.Generator
) -> PatchHead:
    """Fit both ridges to the fraction of each patch that is the class.

    `tokens` holds each reference's (patches, channels). `soft_labels` is (classes, 2, patches),
    for all the references' patches in turn.
    """
    known = soft_labels[0].sum(0)
    coverage = soft_labels[:, 0] / known.clamp(min=_EPSILON)
    max_coverage = torch.stack([row[row > 0].quantile(_MAX_COVERAGE_QUANTILE) for row in coverage])
    targets = 2 * (coverage / max_coverage[:, None]).clamp(max=1) - 1

    # The root goes halfway to balancing a rare class against its background.
    balanced = soft_labels / soft_labels.sum(2, keepdim=True).clamp(min=_EPSILON)
    weights = (known * balanced.sum(1)).sqrt()

    chosen = known.nonzero()[:, 0]
    if len(chosen) > _MAX_PATCHES:
        chosen, weights = _sample_patches(weights, generator)
    chosen_tokens = _gather(tokens, chosen)
    targets = targets[:, chosen]
    weights = weights[:, chosen]

    # Weighting the support spares every target's tokens from being weighted.
    channels_per_quarter = chosen_tokens.shape[1] // len(_QUARTER_WEIGHTS)
    support = chosen_tokens * _QUARTER_WEIGHTS.repeat_interleave(channels_per_quarter)
    cosines = dot_products(chosen_tokens, support)
    kernel = _kernel_in_place(cosines.clone())
    kernel_weights = _solve_dual_ridge(kernel, _KERNEL_PENALTY, targets, weights)
    linear_weights = support.T @ _solve_dual_ridge(cosines, _LINEAR_PENALTY, targets, weights)
    return PatchHead(support, kernel_weights, linear_weights, max_coverage)


def calibrate(scores: Tensor) -> Tensor:
    """Shift and scale one class's scores on one image: the object to near 1, the rest to near -1.

    Scores shrink and drift on a new image, so the cut follows its best patches and its background.
    It follows only part of the way: scores that are all clearly negative stay so, and so do those
    that are all clearly positive.
    """
    object_count = max(len(scores) // _PATCHES_PER_OBJECT_PATCH, 1)
    background_count = max(len(scores) // _PATCHES_PER_BACKGROUND_PATCH, 1)
    high = scores.topk(object_count).values.mean()
    low = scores.topk(background_count, largest=False).values.mean()
    cut = _CUT_OBJECT_WEIGHT * high + _CUT_BACKGROUND_WEIGHT * low.clamp(max=0) + _CUT_OFFSET
    half_range = ((high - low) / 2).clamp(min=_MIN_HALF_RANGE)
    return (scores - cut) / half_range


def _sample_patches(weights: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw `_MAX_PATCHES` patches by their weights, which are (classes, patches).

    Return their sorted indices, and all the weights corrected for the chance of being drawn.
    """
    mean_weights = weights.mean(0)
    probabilities = mean_weights / mean_weights.sum()
    chosen = torch.multinomial(probabilities, _MAX_PATCHES, generator=generator)
    chance_of_being_drawn = (probabilities * _MAX_PATCHES).clamp(_EPSILON, 1)
    return chosen.sort().values, weights / chance_of_being_drawn


def _gather(tokens: Sequence[Tensor], indices: Tensor) -> Tensor:
    """Compute `torch.cat(tokens)[indices]` for sorted indices, without copying every token."""
    patches_per_image = len(tokens[0])
    images = indices // patches_per_image
    patches = indices % patches_per_image
    return torch.cat([tokens[image][patches[images == image]] for image in range(len(tokens))])


def dot_products(first: Tensor, second: Tensor) -> Tensor:
    """Compute `first @ second.T`.

    As a 1 x 1 convolution it goes to oneDNN, which on AMD's processors is twice as fast as MKL.
    """
    image = first[None, None].permute(0, 3, 1, 2)
    filters = second[..., None, None]
    return conv2d(image, filters)[0, :, 0].T


def _kernel_in_place(cosines: Tensor) -> Tensor:
    """Overwrite cosines with the Gaussian kernel of their unit vectors."""
    return cosines.sub_(1).mul_(_KERNEL_SHARPNESS).exp_()


def _solve_dual_ridge(gram: Tensor, penalty: float, targets: Tensor, weights: Tensor) -> Tensor:
    """Solve a weighted ridge regression in its dual form for each class: (patches, classes)."""
    solutions = []
    for class_targets, class_weights in zip(targets, weights, strict=True):
        penalties = penalty * class_weights.mean() / class_weights.clamp(min=_MIN_SAMPLE_WEIGHT)
        system = gram.clone()
        system.diagonal().add_(penalties)
        factor = torch.linalg.cholesky(system)
        solutions.append(torch.cholesky_solve(class_targets[:, None], factor))
    return torch.cat(solutions, dim=1)
