"""Sharpen the patches' verdict with two pixel classifiers: one taught by the references, one by the target itself."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, pad

_HIDDEN = 96
_REFERENCE_SAMPLES, _TARGET_SAMPLES = 12_000, 5_000
_PIXELS_AT_ONCE = 4096  # So that the hidden layer stays in the processor's cache.


class PixelHead(NamedTuple):
    """A ridge on a fixed random layer. Each weight matrix has its bias as the last row."""

    hidden_weights: Tensor
    """(features + 1, hidden)"""
    output_weights: Tensor
    """(hidden + 1, classes)"""
    patch_ious: Tensor
    """(classes,): how much of the references' masks survives the patch grid."""

    def score(self, features: Tensor) -> Tensor:
        """(pixels, features) to (classes, pixels), in -1..1."""
        parts = (
            _affine(part, self.hidden_weights).clamp_(-1, 1)
            for part in torch.split(features, _PIXELS_AT_ONCE)
        )
        return torch.cat([_affine(part, self.output_weights) for part in parts]).clamp(-1, 1).T


def fit_pixel_head(
    references: Iterable[tuple[Tensor, Tensor]], count: int, grid: int, random: torch.Generator
) -> PixelHead:
    """Each of the `count` references is its pixel features, and its shares: (classes, 2, side, side)."""
    samples, tallies = [], []
    for features, shares in references:
        drawn = [
            _draw(each.flatten(1), max(_REFERENCE_SAMPLES // count, 200), random) for each in shares
        ]
        samples.append([(features[pixels], targets) for pixels, targets in drawn])
        tallies.append(overlap_and_union_on_patches(shares, grid))
    inputs = [torch.cat([features for features, _ in each]) for each in zip(*samples, strict=True)]
    targets = [torch.cat([values for _, values in each]) for each in zip(*samples, strict=True)]

    spread, centre = torch.std_mean(torch.cat(inputs), dim=0)
    weights = (
        torch.randn(len(centre), _HIDDEN, generator=random)
        / len(centre) ** 0.5
        / (spread[:, None] + 0.01)
    )
    hidden = torch.vstack(
        [weights, 0.7 * torch.randn(_HIDDEN, generator=random) - centre @ weights]
    )
    outputs = [
        _ridge(_affine(x, hidden).clamp(-1, 1), y, 1e-3)
        for x, y in zip(inputs, targets, strict=True)
    ]
    overlap, union = torch.stack(tallies).sum(0)
    return PixelHead(hidden, torch.stack(outputs, 1), overlap / union.clamp(min=1e-6))


def sharpen(
    coarse: Tensor, taught: Tensor, features: Tensor, patch_iou: float, fullest: float
) -> Tensor:
    """One class's logits, from its calibrated patch scores (grid, grid) and pixel scores (side, side).

    The references' colours seldom carry over to another image, but their detail within a patch does, and it counts
    for more the worse that patches fit the class. Where patches fit well, the target's own colours set the edge.
    """
    if coarse.max() <= 0:
        return _enlarge(coarse, len(taught))
    logits = _enlarge((coarse + 1) * fullest - 1, len(taught))
    detail = taught - _enlarge(adaptive_avg_pool2d(taught[None], len(coarse))[0], len(taught))
    logits += min(0.15 + 2 * (1 - patch_iou), 0.8) * detail + 0.1 * taught
    return logits + 0.5 * patch_iou * _self_taught(features, logits.flatten() > 0).view_as(logits)


def _self_taught(features: Tensor, found: Tensor) -> Tensor:
    pixels, targets = _draw(
        torch.stack([found, ~found]).float(), _TARGET_SAMPLES, torch.Generator().manual_seed(0)
    )
    return _affine(features, _ridge(features[pixels], targets, 1e-5)[:, None]).clamp(-1, 1)


def _draw(shares: Tensor, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Known pixels, favouring the rarer side, and their targets in -1..1. `shares` is (2, pixels)."""
    chance = (shares / shares.sum(1, keepdim=True).clamp(min=1e-6)).sum(0).sqrt()
    pixels = torch.multinomial(chance, count, replacement=True, generator=random)
    foreground, background = shares[:, pixels]
    return pixels, (foreground - background) / (foreground + background)


def overlap_and_union_on_patches(shares: Tensor, grid: int) -> Tensor:
    margins = adaptive_avg_pool2d(shares[:, 0] - shares[:, 1], grid)
    found = torch.stack([_enlarge(each, shares.shape[-1]) > 0 for each in margins])
    return torch.stack([found * shares[:, 0], shares[:, 0] + found * shares[:, 1]]).sum((2, 3))


def _ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    inputs = pad(inputs, (0, 1), value=1)
    gram = inputs.T @ inputs / len(inputs) + penalty * torch.eye(inputs.shape[1])
    weights: Tensor = torch.linalg.solve(gram, inputs.T @ targets / len(inputs))
    return weights


def _affine(inputs: Tensor, weights: Tensor) -> Tensor:
    return torch.addmm(weights[-1], inputs, weights[:-1])


def _enlarge(grid: Tensor, side: int) -> Tensor:
    return interpolate(grid[None, None], (side, side), mode="bicubic")[0, 0]
