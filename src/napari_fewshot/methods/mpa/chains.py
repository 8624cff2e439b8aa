"""Compute the dual-chain multi-view loss for one class (sections 4.2 to 4.4).

In the parallel chain, every view is predicted from the supports. In the sequential chain, each
view is predicted from the prototypes that came back from the view before it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, logsigmoid

from napari_fewshot.methods.mpa.prototypes import Features, Prototypes, predict, support_prototypes

# The weights of Eq. 9's terms.
_BASE_WEIGHT = 0.2
_SEQUENTIAL_WEIGHT = 0.1
_PARALLEL_SUPPORT_WEIGHT = 0.4
_PARALLEL_VIEW_WEIGHT = 1.0

_EPSILON = 1e-6


class LabelledFeatures(NamedTuple):
    """One image's features, with its labels for one class."""

    features: Features
    soft_labels: Tensor
    """(2, rows, columns): foreground and background, on a finer grid than the features."""

    def upsample(self, logits: Tensor) -> Tensor:
        """Bring logits, (positions,), to the labels' grid."""
        grid = logits.view(1, 1, *self.features.shape)
        return interpolate(grid, self.soft_labels.shape[1:], mode="bilinear")[0, 0]


class RoundTrip(NamedTuple):
    """The result of predicting a view, and the supports back from it."""

    view_loss: Tensor
    support_loss: Tensor
    prototypes: Prototypes
    """Those that came back. The sequential chain's next trip starts from them."""


def prototypes_of(supports: Sequence[LabelledFeatures]) -> Prototypes:
    """Compute the class's prototypes from labelled supports."""
    soft_labels = [
        adaptive_avg_pool2d(support.soft_labels, support.features.shape).flatten(1)
        for support in supports
    ]
    return support_prototypes([support.features for support in supports], soft_labels)


def cross_entropy(logits: Tensor, image: LabelledFeatures) -> Tensor:
    """Compute the binary cross-entropy, averaged over the known pixels."""
    logits = image.upsample(logits)
    foreground, background = image.soft_labels
    log_likelihood: Tensor = foreground * logsigmoid(logits) + background * logsigmoid(-logits)
    return -log_likelihood.sum() / image.soft_labels.sum().clamp(min=_EPSILON)


def round_trip(
    start: Prototypes, view: LabelledFeatures, supports: Sequence[LabelledFeatures]
) -> RoundTrip:
    """Predict the view, and from the view predict each support back (Eqs. 3 to 6)."""
    view_logits, view_prototypes = predict(view.features, start)
    if not supports:
        no_loss = view_logits.new_zeros(())
        return RoundTrip(cross_entropy(view_logits, view), no_loss, view_prototypes)

    predictions = [predict(support.features, view_prototypes) for support in supports]
    support_losses = [
        cross_entropy(prediction.logits, support)
        for prediction, support in zip(predictions, supports, strict=True)
    ]
    support_loss = _mean(support_losses)
    foreground = _mean([prediction.prototypes.foreground for prediction in predictions])
    background = _mean([prediction.prototypes.background for prediction in predictions])
    view_loss = cross_entropy(view_logits, view)
    return RoundTrip(view_loss, support_loss, Prototypes(foreground, background))


def dual_chain_loss(
    supports: Sequence[LabelledFeatures],
    views: Sequence[LabelledFeatures],
    *,
    sequential: bool = True,
    reverse: bool = True,
) -> Tensor:
    """Compute the total loss (Eq. 9): summed over the views, and averaged over the supports.

    `sequential` and `reverse` switch on the sequential chain and the predictions back.
    """
    start = prototypes_of(supports)
    predicted_back = supports if reverse else ()
    parallel_trips = [round_trip(start, view, predicted_back) for view in views]

    sequential_trips = []
    if sequential:
        # The two chains share their first trip, which Eq. 7 leaves out.
        trip = parallel_trips[0]
        for view in views[1:]:
            trip = round_trip(trip.prototypes, view, predicted_back)
            sequential_trips.append(trip)

    base_losses = [cross_entropy(support.features.logits(start), support) for support in supports]
    return (
        _BASE_WEIGHT * _mean(base_losses)
        + _SEQUENTIAL_WEIGHT * sum(trip.view_loss + trip.support_loss for trip in sequential_trips)
        + _PARALLEL_SUPPORT_WEIGHT * sum(trip.support_loss for trip in parallel_trips)
        + _PARALLEL_VIEW_WEIGHT * sum(trip.view_loss for trip in parallel_trips)
    )


def _mean(tensors: list[Tensor]) -> Tensor:
    if len(tensors) == 1:  # Spares a copy of a background prototype, which is large.
        return tensors[0]
    return torch.stack(tensors).mean(0)
