"""Where the class is, patch by patch: a kernel ridge and a linear ridge on DINOv2's unit-length tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d

_MOST_PATCHES = 2048
_KERNEL_PENALTY, _LINEAR_PENALTY = 0.1, 1.0
_QUARTER_WEIGHTS = torch.tensor(
    [0.8, 0.8, 0.8, 1.6]
)  # The last block carries over best to other images.


class PatchHead(NamedTuple):
    support: Tensor
    """(patches, channels)"""
    kernel_weights: Tensor
    """(patches, classes)"""
    linear_weights: Tensor
    """(channels, classes)"""
    fullest: Tensor
    """(classes,): the share of a patch that a score of 1 stands for; below 1 for objects thinner than a patch."""

    def score(self, tokens: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """(patches, channels) to (classes, patches): near 1 for the class and -1 elsewhere, on the references."""
        mean = tokens.mean(
            0
        )  # Kept out of the product, so that a low precision is spent on what differs.
        cosines = (
            _products((tokens - mean).to(precision), self.support.to(precision))
            .float()
            .add_(self.support @ mean)
        )
        return ((_kernel(cosines) @ self.kernel_weights + tokens @ self.linear_weights) / 2).T


def fit_patch_head(tokens: Sequence[Tensor], shares: Tensor, random: torch.Generator) -> PatchHead:
    """`tokens` has each reference's (patches, channels); `shares` is (classes, 2, all their patches).

    A patch's two shares are those of the class, and of what is known not to be.
    """
    known = shares[0].sum(0)
    filled = shares[:, 0] / known.clamp(min=1e-6)
    fullest = torch.stack([each[each > 0].quantile(0.95) for each in filled])
    targets = 2 * (filled / fullest[:, None]).clamp(max=1) - 1
    # The root goes halfway to balancing a rare class against the rest.
    weights = (known * (shares / shares.sum(2, keepdim=True).clamp(min=1e-6)).sum(1)).sqrt()
    chosen = known.nonzero()[:, 0]
    if len(chosen) > _MOST_PATCHES:
        chance = weights.mean(0) / weights.mean(0).sum()
        chosen = torch.multinomial(chance, _MOST_PATCHES, generator=random).sort().values
        weights = weights / (chance * _MOST_PATCHES).clamp(1e-6, 1)
    per_image = len(tokens[0])
    support = torch.cat(
        [each[chosen[chosen // per_image == k] % per_image] for k, each in enumerate(tokens)]
    )
    targets, weights = targets[:, chosen], weights[:, chosen]

    # Folding the emphasis into the support spares each target's tokens from being scaled.
    emphasised = support * _QUARTER_WEIGHTS.repeat_interleave(support.shape[1] // 4)
    cosines = _products(support, emphasised)
    return PatchHead(
        emphasised,
        _solve(_kernel(cosines.clone()), _KERNEL_PENALTY, targets, weights),
        emphasised.T @ _solve(cosines, _LINEAR_PENALTY, targets, weights),
        fullest,
    )


def calibrate(scores: Tensor) -> Tensor:
    """One class's scores on one image, shifted and scaled so that the object is near 1 and the rest near -1.

    Scores shrink and drift on a new image, so the cut follows its best patches and its background, but only part of
    the way: scores that are all clearly negative stay so, and so do those that are all clearly positive.
    """
    high = scores.topk(max(len(scores) // 128, 1)).values.mean()
    low = scores.topk(max(len(scores) // 10, 1), largest=False).values.mean()
    cut = 0.3 * high + 0.6 * low.clamp(max=0) + 0.25
    return (scores - cut) / ((high - low) / 2).clamp(min=0.2)


def _products(first: Tensor, second: Tensor) -> Tensor:
    """first @ second.T. As a convolution it goes to oneDNN, which on AMD's processors is twice as fast as MKL."""
    return conv2d(first[None, None].permute(0, 3, 1, 2), second[..., None, None])[0, :, 0].T


def _kernel(cosines: Tensor) -> Tensor:
    """In place."""
    return cosines.sub_(1).mul_(2).exp_()


def _solve(gram: Tensor, penalty: float, targets: Tensor, weights: Tensor) -> Tensor:
    """Weighted ridge regression in its dual form, for each class."""
    solutions = []
    for target, weight in zip(targets, weights, strict=True):
        system = gram.clone()
        system.diagonal().add_(penalty * weight.mean() / weight.clamp(min=1e-9))
        solutions.append(torch.cholesky_solve(target[:, None], torch.linalg.cholesky(system)))
    return torch.cat(solutions, 1)
