"""Predict one class with self-support prototypes (SSP).

An image is matched against given prototypes, and then against prototypes of its own confident
positions. Two-class logits are held as their difference, foreground less background, so softmax
becomes sigmoid.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

_LOGITS_PER_COSINE = 10
_ATTENTION_SHARPNESS = 2
_CONFIDENT_FOREGROUND = 0.7
_CONFIDENT_BACKGROUND = 0.6
_FALLBACK_POSITIONS = 12
_MIN_NORM = 1e-12

# The self-support foreground mixes the guide's and the image's own.
_GUIDE_FOREGROUND_WEIGHT = 0.5
_OWN_FOREGROUND_WEIGHT = 0.5
# The self-support background mixes the image's mean one and one for each position.
_MEAN_BACKGROUND_WEIGHT = 0.3
_LOCAL_BACKGROUND_WEIGHT = 0.7
# Refinement mixes the prototypes of each pass, and then the logits.
_GUIDE_WEIGHT = 0.5
_FIRST_PASS_WEIGHT = 0.2
_SECOND_PASS_WEIGHT = 0.3
_REFINED_LOGITS_WEIGHT = 0.7
_FIRST_LOGITS_WEIGHT = 0.3


class Prototypes(NamedTuple):
    """The feature vectors that stand for a class and for its background."""

    foreground: Tensor
    """(channels,)"""
    background: Tensor
    """(channels,), or (positions, channels) with one for each position."""


class Prediction(NamedTuple):
    """Logits, (positions,), and the prototypes that gave them."""

    logits: Tensor
    prototypes: Prototypes


class Features:
    """One image's feature map, (rows, columns, channels), and what predictions on it share."""

    def __init__(self, grid: Tensor) -> None:
        self.shape = (grid.shape[0], grid.shape[1])
        self.values = grid.flatten(0, 1)
        """(positions, channels)"""
        self.unit = normalize(self.values, dim=1)
        """The values at unit length."""
        self._first_attention: tuple[Tensor, Tensor] | None = None

    def logits(self, prototypes: Prototypes) -> Tensor:
        """Score how much nearer each position is to the foreground than to the background."""
        to_foreground = self._cosines(prototypes.foreground)
        to_background = self._cosines(prototypes.background)
        return _LOGITS_PER_COSINE * (to_foreground - to_background)

    def attend(self, chosen: Tensor) -> Tensor:
        """Average the `chosen` positions' features for each position, by a softmax of cosines."""
        weights = chosen.to(self.values.dtype)
        if self._first_attention is None:
            self._first_attention = (weights, self._affinity @ (weights[:, None] * self.values))
        # The chains ask again and again for nearly the same positions, so the first sum is kept,
        # and only the difference from it is computed.
        first_weights, total = self._first_attention
        change = weights - first_weights
        changed = change.nonzero()[:, 0]
        if len(changed) > 0:
            affinity = self._affinity[changed].T
            total = total.addmm(affinity, change[changed, None] * self.values[changed])
        return total / (self._affinity @ weights)[:, None]

    @cached_property
    def _affinity(self) -> Tensor:
        """(positions, positions): the softmax's numerators."""
        return torch.exp((_ATTENTION_SHARPNESS * self.unit) @ self.unit.T)

    def _cosines(self, prototype: Tensor) -> Tensor:
        is_shared = prototype.ndim == 1
        dots = self.unit @ prototype if is_shared else (self.unit * prototype).sum(1)
        norm: Tensor = torch.linalg.vector_norm(prototype, dim=-1)
        return dots / norm.clamp(min=_MIN_NORM)


def masked_average(features: Features, weights: Tensor) -> Tensor:
    """Average the features over the positions, with these weights."""
    return weights @ features.values / weights.sum()


def support_prototypes(supports: Sequence[Features], soft_labels: Sequence[Tensor]) -> Prototypes:
    """Compute prototypes by masked average pooling (Eq. 2), averaged over the shots (section 4.4).

    Each support's soft labels are (2, positions): foreground and background.
    """
    foreground = _average_over_shots(supports, [labels[0] for labels in soft_labels])
    background = _average_over_shots(supports, [labels[1] for labels in soft_labels])
    return Prototypes(foreground, background)


def confident(probability: Tensor, threshold: float) -> Tensor:
    """Select the positions above the threshold or, if there are none, the twelve most probable."""
    chosen = probability > threshold
    if not chosen.any():
        count = min(_FALLBACK_POSITIONS, len(probability))
        chosen[probability.topk(count).indices] = True
    return chosen


def self_support(features: Features, guide: Prototypes, logits: Tensor) -> Prototypes:
    """Move the guide's prototypes towards the positions that `logits` are confident of."""
    probability = logits.detach().sigmoid()
    is_foreground = confident(probability, _CONFIDENT_FOREGROUND)
    is_background = confident(1 - probability, _CONFIDENT_BACKGROUND)
    own_foreground = masked_average(features, is_foreground.to(logits.dtype))
    mean_background = masked_average(features, is_background.to(logits.dtype))
    foreground = (
        _GUIDE_FOREGROUND_WEIGHT * guide.foreground + _OWN_FOREGROUND_WEIGHT * own_foreground
    )
    background = torch.add(
        _MEAN_BACKGROUND_WEIGHT * mean_background,
        features.attend(is_background),
        alpha=_LOCAL_BACKGROUND_WEIGHT,
    )
    return Prototypes(foreground, background)


def predict(features: Features, guide: Prototypes) -> Prediction:
    """Predict with one pass of self-support, as in training."""
    prototypes = self_support(features, guide, features.logits(guide))
    return Prediction(features.logits(prototypes), prototypes)


def predict_refined(features: Features, guide: Prototypes) -> Tensor:
    """Predict logits with two passes of self-support, as at inference."""
    first_logits, first = predict(features, guide)
    second = self_support(features, guide, first_logits)
    mixed = Prototypes(
        _mix_passes(guide.foreground, first.foreground, second.foreground),
        _mix_passes(guide.background, first.background, second.background),
    )
    return _REFINED_LOGITS_WEIGHT * features.logits(mixed) + _FIRST_LOGITS_WEIGHT * first_logits


def _average_over_shots(supports: Sequence[Features], masks: Sequence[Tensor]) -> Tensor:
    """Average the masked averages of those supports whose mask is not empty."""
    averages = [
        masked_average(features, mask)
        for features, mask in zip(supports, masks, strict=True)
        if mask.any()
    ]
    return torch.stack(averages).mean(0)


def _mix_passes(guide: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return _GUIDE_WEIGHT * guide + _FIRST_PASS_WEIGHT * first + _SECOND_PASS_WEIGHT * second
