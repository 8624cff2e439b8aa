"""Self-support prototypes (SSP), for one class.

Two-class logits are held as their difference, foreground less background, so softmax becomes sigmoid.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

_SCALE = 10
_SURE_FOREGROUND, _SURE_BACKGROUND = 0.7, 0.6
_FALLBACK_POSITIONS = 12


class Prototypes(NamedTuple):
    foreground: Tensor
    """p: (channels,)"""
    background: Tensor
    """b: (channels,), or one for each position."""


class Features:
    """One image's feature map F, with what every prediction on it shares."""

    def __init__(self, grid: Tensor) -> None:
        """`grid` is (rows, columns, channels)."""
        self.shape = (grid.shape[0], grid.shape[1])
        self.values = grid.flatten(0, 1)
        self.unit = normalize(self.values, dim=1)
        self._first_sum: tuple[Tensor, Tensor] | None = None

    @cached_property
    def _affinity(self) -> Tensor:
        return torch.exp((2 * self.unit) @ self.unit.T)

    def logits(self, prototypes: Prototypes) -> Tensor:
        """Z(F; p, b), (positions,)."""
        return _SCALE * (
            self._cosines(prototypes.foreground) - self._cosines(prototypes.background)
        )

    def attend(self, chosen: Tensor) -> Tensor:
        """a_j: the chosen positions' features, weighted by softmax_i(2 cos(f_j, f_i))."""
        weights = chosen.to(self.values.dtype)
        if self._first_sum is None:
            self._first_sum = (weights, self._affinity @ (weights[:, None] * self.values))
        # The chains ask again and again for nearly the same positions, so only the difference is summed.
        first_weights, total = self._first_sum
        change = weights - first_weights
        if len(changed := change.nonzero()[:, 0]):
            total = total.addmm(
                self._affinity[changed].T, change[changed, None] * self.values[changed]
            )
        return total / (self._affinity @ weights)[:, None]

    def _cosines(self, prototype: Tensor) -> Tensor:
        dots = self.unit @ prototype if prototype.ndim == 1 else (self.unit * prototype).sum(1)
        return dots / torch.linalg.vector_norm(prototype, dim=-1).clamp(min=1e-12)  # type: ignore[no-any-return]


def masked_average(features: Features, shares: Tensor) -> Tensor:
    return shares @ features.values / shares.sum()


def support_prototypes(supports: Sequence[Features], shares: Sequence[Tensor]) -> Prototypes:
    """Eq. 2, averaged over the shots (section 4.4). Each of `shares` is (foreground and background, positions)."""

    def over_shots(side: int) -> Tensor:
        shots = zip(supports, shares, strict=True)
        return torch.stack(
            [masked_average(each, share[side]) for each, share in shots if share[side].any()]
        ).mean(0)

    return Prototypes(over_shots(0), over_shots(1))


def confident(probability: Tensor, threshold: float) -> Tensor:
    """The positions above the threshold or, if there are none, the twelve most probable."""
    chosen = probability > threshold
    if not chosen.any():
        chosen[probability.topk(min(_FALLBACK_POSITIONS, len(probability))).indices] = True
    return chosen


def self_support(features: Features, guide: Prototypes, logits: Tensor) -> Prototypes:
    """(0.5 p + 0.5 u(F, Z), v(F, Z)): the guide, moved to what the image itself is sure of."""
    probability = logits.detach().sigmoid()
    foreground, background = (
        confident(probability, _SURE_FOREGROUND),
        confident(1 - probability, _SURE_BACKGROUND),
    )
    own_foreground = masked_average(features, foreground.to(logits.dtype))
    own_background = masked_average(features, background.to(logits.dtype))
    return Prototypes(
        0.5 * guide.foreground + 0.5 * own_foreground,
        torch.add(0.3 * own_background, features.attend(background), alpha=0.7),
    )


def predict(features: Features, guide: Prototypes) -> tuple[Tensor, Prototypes]:
    """Z1, and the prototypes (p1, b1) that give it."""
    prototypes = self_support(features, guide, features.logits(guide))
    return features.logits(prototypes), prototypes


def predict_refined(features: Features, guide: Prototypes) -> Tensor:
    """Zr, the prediction at inference."""
    logits, first = predict(features, guide)
    second = self_support(features, guide, logits)
    blend = Prototypes(
        *(0.5 * a + 0.2 * b + 0.3 * c for a, b, c in zip(guide, first, second, strict=True))
    )
    return 0.7 * features.logits(blend) + 0.3 * logits
