"""Show more than three channels in three colours, keeping what tells the classes apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Floats, Labels, Mask, RGBImage

ChannelProjection = tuple[tuple[float, float, float], ...]
"""For each stretched channel, what it adds to red, green and blue; then the offsets."""
LabelledChannels = tuple[Array, Labels, Mask]
"""(height, width, channels) stretched to 0..255, their labels, and where those are known."""

_ROWS_AT_ONCE = 32
_MAX_SAMPLES = 50_000
_MID_GREY = 128
_GREY_LEVELS_IN_A_DEVIATION = 50
_NOISE_IN_GREY_LEVELS = 1  # Keeps a flat channel from being amplified without bound.
_MIN_RELEVANCE = 1e-6
_GLOBAL_WEIGHT = 0.01
"""How much a correlation over the whole plane counts. Scribbles may show no edge."""

# Planes are subsampled to about this side, and the sigmas are in the pixels that remain.
_WORKING_SIDE = 320
_NEIGHBOURHOOD_SIGMA = 6
_DETAIL_SIGMA = 2
_TEXTURE_SIGMA = 3
_MIN_WEIGHT = 1e-6

# Brightness, then two axes of hue, all of one length.
_COLOUR_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[1.0], [2 / 3], [2.0]])


class _Moments(NamedTuple):
    """The sums that correlate a mask with features. Each is (local or global, features)."""

    covariance: Array
    feature_variance: Array
    mask_variance: Array


def project(channels: Array, projection: ChannelProjection) -> RGBImage:
    """Turn (height, width, channels), stretched to 0..255, into an RGB picture."""
    weights = np.array(projection[:-1], np.float32)
    offsets = np.array(projection[-1], np.float32)
    picture = np.empty((*channels.shape[:2], 3), np.uint8)
    # A few rows at a time, so that the plane is never held as floats.
    for top in range(0, len(channels), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        colours = channels[rows].astype(np.float32) @ weights
        colours += np.tile(offsets, (colours.shape[1], 1))  # Faster than broadcasting by threes.
        picture[rows] = colours.clip(0, 255, out=colours)
    return picture


def learn_projection(planes: Sequence[LabelledChannels]) -> ChannelProjection:
    """Find the first three principal components, with each channel weighted by its relevance."""
    values, labels = _sample_pixels(planes)
    classes, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    relevance = np.full(values.shape[1], _MIN_RELEVANCE)
    for label in classes[classes > 0]:
        relevance = np.maximum(relevance, _relevance_to(label, planes))

    balancing_weights = 1 / class_sizes[class_indices]
    mean = np.average(values, axis=0, weights=balancing_weights)
    covariance = np.cov(values.T, aweights=balancing_weights, bias=True)
    gains = relevance / (np.sqrt(covariance.diagonal()) + _NOISE_IN_GREY_LEVELS)
    variances, components = np.linalg.eigh(covariance * np.outer(gains, gains))
    strongest = components[:, ::-1][:, :3]
    # An eigenvector's sign is arbitrary. This one keeps bright things bright.
    strongest = np.where(strongest.sum(axis=0) < 0, -strongest, strongest)

    deviation = np.sqrt(variances[-1] + 1e-12)
    weights = (gains[:, None] * strongest) @ _COLOUR_AXES
    weights = weights * _GREY_LEVELS_IN_A_DEVIATION / deviation
    offsets = _MID_GREY - mean @ weights
    return tuple(map(tuple, np.vstack([weights, offsets]).tolist()))


def _sample_pixels(planes: Sequence[LabelledChannels]) -> tuple[Array, Labels]:
    """Return the values and labels of known pixels, thinned out most where a class is common."""
    sampled_values = []
    sampled_labels = []
    for channels, labels, known in planes:
        present = np.unique(labels[known])
        step_per_pixel = len(present) * len(planes) / _MAX_SAMPLES
        for label in present:
            indices = np.flatnonzero(known & (labels == label))
            step = int(len(indices) * step_per_pixel) + 1
            chosen = np.unravel_index(indices[::step], known.shape)
            sampled_values.append(channels[chosen])
            sampled_labels.append(labels[chosen])
    return np.concatenate(sampled_values), np.concatenate(sampled_labels)


def _relevance_to(label: int, planes: Sequence[LabelledChannels]) -> Array:
    """Score how well each channel's intensity or texture follows a class. The best gets 1."""
    moments = [_moments(channels, labels == label, known) for channels, labels, known in planes]
    total = _Moments(*np.sum(moments, axis=0))
    r_squared = total.covariance**2 / (total.feature_variance * total.mask_variance + 1e-9)
    local, overall = r_squared
    by_intensity, by_texture = np.split(local + _GLOBAL_WEIGHT * overall, 2)
    scores = np.maximum(by_intensity, by_texture) ** 2
    relevance: Array = scores / (scores.max() + 1e-30)
    return relevance


def _moments(channels: Array, mask: Mask, known: Mask) -> _Moments:
    """Correlate a mask with each channel's intensity, and then with each one's texture.

    A large region often matches an unrelated channel by chance, but its edges seldom do. So the
    sums are taken about the local mean as well as about the global one.
    """
    step = max(min(mask.shape) // _WORKING_SIDE, 1)
    weights = _block_means(known, step)
    coverage = _block_means(mask, step) / weights.clip(_MIN_WEIGHT)
    intensity = channels[::step, ::step].astype(np.float32)
    detail = np.abs(intensity - _blur(intensity, _DETAIL_SIGMA))
    layers = np.dstack([coverage, intensity, _blur(detail, _TEXTURE_SIGMA)])

    weighted = layers * weights
    local_weights = _blur(weights, _NEIGHBOURHOOD_SIGMA).clip(_MIN_WEIGHT)
    local_mean = _blur(weighted, _NEIGHBOURHOOD_SIGMA) / local_weights
    global_mean = weighted.sum(axis=(0, 1)) / weights.sum().clip(_MIN_WEIGHT)
    sums = []
    for mean in (local_mean, global_mean):
        centred = (layers - mean) * np.sqrt(weights)
        centred_mask = centred[..., :1]
        features = centred[..., 1:]
        mask_squares = np.broadcast_to(centred_mask**2, features.shape)
        products = (centred_mask * features, features**2, mask_squares)
        sums.append([product.sum(axis=(0, 1), dtype=float) for product in products])
    return _Moments(*np.swapaxes(sums, 0, 1))


def _block_means(mask: Mask, step: int) -> Floats:
    """Return the share of each block that a mask covers, as (rows, columns, 1)."""
    from skimage.measure import block_reduce

    shares: Array = block_reduce(mask, step, np.mean)
    return shares[..., None].astype(np.float32)


def _blur(layers: Array, sigma: float) -> Array:
    from scipy.ndimage import gaussian_filter

    blurred: Array = gaussian_filter(layers, sigma, axes=(0, 1))
    return blurred
