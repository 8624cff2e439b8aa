"""Sharpen patch scores with two pixel classifiers.

One is fitted to the references. The other is fitted to each target's own mask so far.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, pad

from napari_fewshot.core.arrays import NamedArrays

_HIDDEN_UNITS = 96
_HIDDEN_BIAS_STD = 0.7
_FEATURE_STD_OFFSET = 0.01  # So that a nearly constant feature is not blown up.
_PIXELS_AT_ONCE = 4096  # So that the hidden layer stays in the processor's cache.
_EPSILON = 1e-6

_REFERENCE_SAMPLES = 12_000  # For each class, from all references together.
_MIN_SAMPLES_PER_REFERENCE = 200
_REFERENCE_PENALTY = 1e-3
_TARGET_SAMPLES = 5_000
_TARGET_PENALTY = 1e-5

# The weights of the terms that `sharpen` adds to the patch scores.
_MIN_DETAIL_WEIGHT = 0.15
_MAX_DETAIL_WEIGHT = 0.8
_DETAIL_WEIGHT_PER_LOST_IOU = 2
_PIXEL_SCORE_WEIGHT = 0.1
_SELF_TRAINED_WEIGHT = 0.5


class PixelHead(NamedTuple):
    """A ridge regression on a fixed random layer over the pixel features.

    Each weight matrix has its bias as the last row. Saved segmenters use the fields' names.
    """

    hidden_weights: Tensor
    """(features + 1, hidden units)"""
    output_weights: Tensor
    """(hidden units + 1, classes)"""
    patch_ious: Tensor
    """(classes,): how well the references' masks survive the patch grid."""

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Rebuild a head from what `to_arrays` returned."""
        return cls(*(torch.tensor(arrays[name]) for name in cls._fields))

    def to_arrays(self) -> NamedArrays:
        """Return the arrays to save."""
        return {name: tensor.numpy() for name, tensor in self._asdict().items()}

    def score(self, features: Tensor) -> Tensor:
        """Score features, (pixels, features), for every class: (classes, pixels), in -1..1."""
        scores = []
        for chunk in torch.split(features, _PIXELS_AT_ONCE):
            hidden = _hidden_layer(chunk, self.hidden_weights)
            scores.append(_affine(hidden, self.output_weights))
        return torch.cat(scores).clamp(-1, 1).T


def fit_pixel_head(
    references: Iterable[tuple[Tensor, Tensor]],
    reference_count: int,
    grid: int,
    generator: torch.Generator,
) -> PixelHead:
    """Fit the head to a sample of the references' pixels.

    Each reference is its pixel features, and its soft labels: (classes, 2, side, side).
    `grid` is the number of patches along a side.
    """
    sample_size = max(_REFERENCE_SAMPLES // reference_count, _MIN_SAMPLES_PER_REFERENCE)
    sampled_features: dict[int, list[Tensor]] = defaultdict(list)
    sampled_targets: dict[int, list[Tensor]] = defaultdict(list)
    counts = []
    for features, soft_labels in references:
        for class_index, class_labels in enumerate(soft_labels):
            pixels, targets = _sample_pixels(class_labels.flatten(1), sample_size, generator)
            sampled_features[class_index].append(features[pixels])
            sampled_targets[class_index].append(targets)
        counts.append(overlap_and_union_on_patches(soft_labels, grid))

    inputs = [torch.cat(samples) for samples in sampled_features.values()]
    hidden_weights = _random_layer(torch.cat(inputs), generator)
    output_weights = []
    for class_index, class_inputs in enumerate(inputs):
        hidden = _hidden_layer(class_inputs, hidden_weights)
        targets = torch.cat(sampled_targets[class_index])
        output_weights.append(_fit_ridge(hidden, targets, _REFERENCE_PENALTY))

    overlap, union = torch.stack(counts).sum(0)
    patch_ious = overlap / union.clamp(min=_EPSILON)
    return PixelHead(hidden_weights, torch.stack(output_weights, dim=1), patch_ious)


def sharpen(
    patch_scores: Tensor,
    pixel_scores: Tensor,
    features: Tensor,
    patch_iou: float,
    max_coverage: float,
) -> Tensor:
    """Combine one class's calibrated patch scores, (grid, grid), and pixel scores, (side, side).

    The references' colours seldom carry over to another image, but their detail within a patch
    does. It counts for more the worse that patches fit the class. Where patches fit well, the
    target's own colours set the edge.
    """
    grid = len(patch_scores)
    side = len(pixel_scores)
    if patch_scores.max() <= 0:  # The class is absent, and pixels alone must not invent it.
        return _upsample(patch_scores, side)
    scores = _upsample((patch_scores + 1) * max_coverage - 1, side)

    patch_means = adaptive_avg_pool2d(pixel_scores[None], grid)[0]
    detail = pixel_scores - _upsample(patch_means, side)
    detail_weight = _MIN_DETAIL_WEIGHT + _DETAIL_WEIGHT_PER_LOST_IOU * (1 - patch_iou)
    detail_weight = min(detail_weight, _MAX_DETAIL_WEIGHT)
    scores += detail_weight * detail + _PIXEL_SCORE_WEIGHT * pixel_scores

    self_trained = _self_trained_scores(features, scores.flatten() > 0).view_as(scores)
    return scores + _SELF_TRAINED_WEIGHT * patch_iou * self_trained


def overlap_and_union_on_patches(soft_labels: Tensor, grid: int) -> Tensor:
    """Compare masks with what is left of them on a patch grid, and return (2, classes).

    The first row is the area of their overlap, and the second that of their union.
    """
    foreground = soft_labels[:, 0]
    background = soft_labels[:, 1]
    side = soft_labels.shape[-1]
    margins = adaptive_avg_pool2d(foreground - background, grid)
    survives = torch.stack([_upsample(margin, side) > 0 for margin in margins])
    overlap = torch.where(survives, foreground, 0)
    union = foreground + torch.where(survives, background, 0)
    return torch.stack([overlap, union]).sum(dim=(2, 3))


def _self_trained_scores(features: Tensor, mask: Tensor) -> Tensor:
    """Fit a linear ridge to the target's own mask, and score its pixels with it."""
    soft_labels = torch.stack([mask, ~mask]).float()
    generator = torch.Generator().manual_seed(0)
    pixels, targets = _sample_pixels(soft_labels, _TARGET_SAMPLES, generator)
    weights = _fit_ridge(features[pixels], targets, _TARGET_PENALTY)
    return _affine(features, weights[:, None]).clamp(-1, 1)


def _sample_pixels(
    soft_labels: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Draw known pixels from soft labels, (2, pixels), favouring the rarer of the two sides.

    Return their indices, and their targets in -1..1.
    """
    balanced = soft_labels / soft_labels.sum(1, keepdim=True).clamp(min=_EPSILON)
    weights = balanced.sum(0).sqrt()
    pixels = torch.multinomial(weights, count, replacement=True, generator=generator)
    foreground, background = soft_labels[:, pixels]
    return pixels, (foreground - background) / (foreground + background)


def _random_layer(inputs: Tensor, generator: torch.Generator) -> Tensor:
    """Draw the hidden layer's weights, with the standardisation of `inputs` folded into them."""
    std, mean = torch.std_mean(inputs, dim=0)
    feature_count = len(mean)
    weights = torch.randn(feature_count, _HIDDEN_UNITS, generator=generator) / feature_count**0.5
    weights = weights / (std[:, None] + _FEATURE_STD_OFFSET)
    bias = _HIDDEN_BIAS_STD * torch.randn(_HIDDEN_UNITS, generator=generator) - mean @ weights
    return torch.vstack([weights, bias])


def _hidden_layer(features: Tensor, weights: Tensor) -> Tensor:
    return _affine(features, weights).clamp_(-1, 1)


def _fit_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Solve a ridge regression, and return its weights with the bias last."""
    inputs = pad(inputs, (0, 1), value=1)
    gram = inputs.T @ inputs / len(inputs) + penalty * torch.eye(inputs.shape[1])
    weights: Tensor = torch.linalg.solve(gram, inputs.T @ targets / len(inputs))
    return weights


def _affine(inputs: Tensor, weights: Tensor) -> Tensor:
    """Multiply by `weights`, whose last row is the bias."""
    return torch.addmm(weights[-1], inputs, weights[:-1])


def _upsample(scores: Tensor, side: int) -> Tensor:
    return interpolate(scores[None, None], (side, side), mode="bicubic")[0, 0]
