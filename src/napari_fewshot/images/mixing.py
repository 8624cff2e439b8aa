"""Show more than three channels in three colours, so that what tells the classes apart is not drowned out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mixing = tuple[tuple[float, float, float], ...]
"""For each stretched channel, what it adds to red, green and blue; then the offsets."""
LabelledChannels = tuple[NDArray[np.uint8], NDArray[Any], NDArray[np.bool_]]
"""Stretched (height, width, channels), their labels, and where those are known."""

_SIDE, _NEIGHBOURHOOD = 320, 6
_MOST_SAMPLES = 50_000
_GREY_LEVELS_IN_A_DEVIATION = 50
# Brightness, then two axes of hue.
_COLOUR_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([1, 2 / 3, 2.0])[:, None]


def mix(channels: NDArray[np.uint8], mixing: Mixing) -> NDArray[np.uint8]:
    weights = np.array(mixing, np.float32)
    return np.stack(
        [(row @ weights[:-1] + weights[-1]).clip(0, 255).astype(np.uint8) for row in channels]
    )


def learn_mixing(planes: Sequence[LabelledChannels]) -> Mixing:
    """The first three principal components, once each channel is scaled by how well it tells some class."""
    values, labels = _sample(planes)
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    relevance = np.full(values.shape[1], 1e-6)
    for value in np.unique(labels[labels > 0]):
        shared, own, marked = np.sum(
            [_products(bands, each == value, known) for bands, each, known in planes], 0
        )
        local, overall = shared**2 / (own * marked + 1e-9)
        telling = (local + 0.01 * overall).max(0) ** 2  # Scribbles may show no edge.
        relevance = np.maximum(relevance, telling / (telling.max() + 1e-30))

    weights = 1 / sizes[groups]
    centre, covariance = (
        np.average(values, 0, weights),
        np.cov(values.T, aweights=weights, bias=True),
    )
    gains = relevance / (np.sqrt(covariance.diagonal()) + 1)
    variances, components = np.linalg.eigh(covariance * np.outer(gains, gains))
    components = components[:, :-4:-1] * np.where(components[:, :-4:-1].sum(0) < 0, -1, 1)
    matrix = (
        gains[:, None]
        * components
        @ _COLOUR_AXES
        * _GREY_LEVELS_IN_A_DEVIATION
        / np.sqrt(variances[-1] + 1e-12)
    )
    return tuple(map(tuple, np.vstack([matrix, 128 - centre @ matrix]).tolist()))


def _sample(planes: Sequence[LabelledChannels]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The values and labels of known pixels, thinned out most where a class is common."""
    values, labels = [], []
    for channels, plane_labels, known in planes:
        classes = [
            np.flatnonzero(known & (plane_labels == value))
            for value in np.unique(plane_labels[known])
        ]
        step = len(classes) * len(planes) / _MOST_SAMPLES
        where = np.unravel_index(
            np.concatenate([each[:: int(len(each) * step) + 1] for each in classes]), known.shape
        )
        values.append(channels[where])
        labels.append(plane_labels[where])
    return np.concatenate(values), np.concatenate(labels)


def _products(
    channels: NDArray[np.uint8], mask: NDArray[np.bool_], known: NDArray[np.bool_]
) -> NDArray[Any]:
    """What correlates a mask with each channel: (3 sums, local or overall, value or grain, channels).

    In one picture, a large region often matches an unrelated channel by chance, but its edges seldom do.
    """
    from scipy.ndimage import gaussian_filter
    from skimage.measure import block_reduce

    step, blur = max(min(mask.shape) // _SIDE, 1), partial(gaussian_filter, axes=(0, 1))
    values = channels[::step, ::step].astype(np.float32)
    marked, weights = (
        block_reduce(each, step, np.mean)[..., None].astype(np.float32) for each in (mask, known)
    )
    layers = np.dstack(
        [marked / weights.clip(1e-6), values, blur(np.abs(values - blur(values, 2)), 3)]
    )
    nearby = blur(layers * weights, _NEIGHBOURHOOD) / blur(weights, _NEIGHBOURHOOD).clip(1e-6)
    overall = (layers * weights).sum((0, 1)) / weights.sum().clip(1e-6)
    sums = []
    for mean in (nearby, overall):
        marks, features = np.split((layers - mean) * np.sqrt(weights), [1], axis=-1)
        products = (marks * features, features**2, np.broadcast_to(marks**2, features.shape))
        sums.append([each.sum((0, 1), float) for each in products])
    return np.reshape(np.swapaxes(sums, 0, 1), (3, 2, 2, -1))
