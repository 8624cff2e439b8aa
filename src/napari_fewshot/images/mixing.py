"""Show more than three channels in three colours, so that what tells the classes apart is not drowned out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mixing = tuple[tuple[float, float, float], ...]
"""For each stretched channel, what it adds to red, green and blue; then the offsets."""

_SIDE = 320
_MOST_SAMPLES = 50_000
_GREY_LEVELS_IN_A_DEVIATION = 50
# Brightness, then two axes of hue.
_COLOUR_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([1, 2 / 3, 2.0])[:, None]


def mix(channels: NDArray[np.uint8], mixing: Mixing) -> NDArray[np.uint8]:
    weights = np.array(mixing, np.float32)
    return np.stack([(row @ weights[:-1] + weights[-1]).clip(0, 255).astype(np.uint8) for row in channels])


def learn_mixing(planes: Sequence[tuple[NDArray[np.uint8], NDArray[Any], NDArray[np.bool_]]]) -> Mixing:
    """The first three principal components, once each channel is scaled by how well it tells some class.

    A plane is its stretched (height, width, channels), its labels, and where they are known.
    """
    samples = [_sample(*plane, _MOST_SAMPLES // len(planes)) for plane in planes]
    values, grain, labels = (np.concatenate(each) for each in zip(*samples, strict=True))
    found, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    relevance = np.full(values.shape[1], 1e-6)
    for value in found[found > 0] if len(found) > 1 else []:
        own = np.maximum(_explained(values, labels == value), _explained(grain, labels == value))
        relevance = np.maximum(relevance, own / (own.max() + 1e-9))

    weights = 1 / sizes[groups]
    centre, covariance = np.average(values, 0, weights), np.cov(values.T, aweights=weights, bias=True)
    gains = relevance / (np.sqrt(covariance.diagonal()) + 1)
    variances, components = np.linalg.eigh(covariance * np.outer(gains, gains))
    components = components[:, :-4:-1] * np.where(components[:, :-4:-1].sum(0) < 0, -1, 1)
    matrix = gains[:, None] * components @ _COLOUR_AXES * _GREY_LEVELS_IN_A_DEVIATION / np.sqrt(variances[-1] + 1e-12)
    return tuple(map(tuple, np.vstack([matrix, 128 - centre @ matrix]).tolist()))


def _sample(
    channels: NDArray[np.uint8], labels: NDArray[Any], known: NDArray[np.bool_], count: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Values, grain and labels of known pixels, as many for a rare class as for a common one."""
    from scipy.ndimage import gaussian_filter

    step = max(min(labels.shape) // _SIDE, 1)
    coarse = channels[::step, ::step].astype(np.float32)
    grain = gaussian_filter(np.abs(coarse - gaussian_filter(coarse, (2, 2, 0))), (3, 3, 0))
    each_class = [np.flatnonzero(known & (labels == value)) for value in np.unique(labels[known])]
    chosen = np.concatenate([each[:: len(each) * len(each_class) // max(count, 1) + 1] for each in each_class])
    rows, columns = np.unravel_index(chosen, labels.shape)
    return channels[rows, columns], grain[rows // step, columns // step], labels[rows, columns]


def _explained(values: NDArray[Any], is_class: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The share of each column's variance that lies between the class and the rest, were both equally common."""
    own, rest = values[is_class], values[~is_class]
    between = (own.mean(0) - rest.mean(0)) ** 2 / 4
    return np.asarray(between / (between + (own.var(0) + rest.var(0)) / 2 + 1))
