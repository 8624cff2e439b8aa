"""Dual-chain multi-view prediction and its loss (sections 4.2 to 4.4), for one class."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, logsigmoid

from napari_fewshot.methods.mpa.prototypes import Features, Prototypes, predict, support_prototypes


class Labelled(NamedTuple):
    features: Features
    truth: Tensor
    """(2, rows, columns), finer than the features: the share that is the class, and that is known not to be."""

    def upsample(self, logits: Tensor) -> Tensor:
        return interpolate(
            logits.view(1, 1, *self.features.shape), self.truth.shape[1:], mode="bilinear"
        )[0, 0]


class Trip(NamedTuple):
    view_loss: Tensor
    support_loss: Tensor
    returned: Prototypes


def prototypes_of(supports: Sequence[Labelled]) -> Prototypes:
    shares = [adaptive_avg_pool2d(each.truth, each.features.shape).flatten(1) for each in supports]
    return support_prototypes([each.features for each in supports], shares)


def cross_entropy(logits: Tensor, image: Labelled) -> Tensor:
    """The mean over the known pixels."""
    logits, (foreground, background) = image.upsample(logits), image.truth
    total: Tensor = (foreground * logsigmoid(logits) + background * logsigmoid(-logits)).sum()
    return -total / image.truth.sum().clamp(min=1e-6)


def round_trip(start: Prototypes, view: Labelled, supports: Sequence[Labelled]) -> Trip:
    """Eqs. 3 to 6: predict the view, and from the view predict each support back."""
    logits, from_view = predict(view.features, start)
    if not supports:
        return Trip(cross_entropy(logits, view), logits.new_zeros(()), from_view)
    back = [predict(support.features, from_view) for support in supports]
    support_loss = _mean(
        [cross_entropy(each, support) for (each, _), support in zip(back, supports, strict=True)]
    )
    returned = Prototypes(
        _mean([each.foreground for _, each in back]), _mean([each.background for _, each in back])
    )
    return Trip(cross_entropy(logits, view), support_loss, returned)


def dual_chain_loss(
    supports: Sequence[Labelled],
    views: Sequence[Labelled],
    *,
    sequential: bool = True,
    reverse: bool = True,
) -> Tensor:
    """Eq. 9. Losses are summed over the views, and averaged over the supports."""
    start = prototypes_of(supports)
    returns_to = supports if reverse else ()
    parallel = [round_trip(start, view, returns_to) for view in views]
    chain = parallel[:1]  # The two chains share their first trip, which Eq. 7 leaves out.
    for view in views[1:] if sequential else ():
        chain.append(round_trip(chain[-1].returned, view, returns_to))

    base = _mean([cross_entropy(support.features.logits(start), support) for support in supports])
    return (
        0.2 * base
        + 0.1 * sum(trip.view_loss + trip.support_loss for trip in chain[1:])
        + 0.4 * sum(trip.support_loss for trip in parallel)
        + 1.0 * sum(trip.view_loss for trip in parallel)
    )


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.stack(list(tensors)).mean(0)
