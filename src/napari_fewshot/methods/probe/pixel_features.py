"""Describe each pixel and its neighbourhood: colour at four scales, edges, ridges and grain."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.features.networks import resize_to_square

# The Gaussians' sigmas, in pixels.
_FINE = 1
_MEDIUM = 2.5
_COARSE = 6
_COARSEST = 12

# A wider blur than this is done on a shrunken picture, which is faster and looks the same.
_MAX_FULL_SIZE_SIGMA = 3
_SHRINK_FACTOR = 4
_RADIUS_IN_SIGMAS = 2.5
_ROUND_HALVES_UP = 0.01


def pixel_features(picture: RGBImage, side: int) -> Tensor:
    """Compute 20 features for each pixel of the picture stretched to a square: (side * side, 20).

    Saved segmenters hold weights for exactly these features, in this order.
    """
    red, green, blue = resize_to_square(picture, side)
    brightness = (red + green + blue) / 3
    colours = torch.stack([brightness, red - green, (red + green) / 2 - blue])
    fine = blur(colours, _FINE)
    medium = blur(colours, _MEDIUM)
    fine_derivatives = _derivatives(fine[0], _FINE)
    edge_density = blur(fine_derivatives[:1], _COARSE)
    grain = blur((colours[:1] - fine[:1]).abs(), _MEDIUM)
    features = [
        fine,
        medium,
        blur(colours, _COARSE),
        blur(colours, _COARSEST),
        fine_derivatives,
        _derivatives(medium[0], _MEDIUM),
        edge_density,
        grain,
    ]
    return torch.cat(features).flatten(1).T


def _derivatives(brightness: Tensor, sigma: float) -> Tensor:
    """Measure edges, blobs and ridges in a plane that was blurred by `sigma`.

    These are the gradient's length, and the sum and the difference of the Hessian's eigenvalues.
    """
    dy, dx = torch.gradient(brightness)
    dyy, dxy = torch.gradient(dy)
    (dxx,) = torch.gradient(dx, dim=1)
    edges = dy.hypot(dx) * sigma
    blobs = (dyy + dxx) * sigma**2
    ridges = (dyy - dxx).hypot(2 * dxy) * sigma**2
    return torch.stack([edges, blobs, ridges])


def blur(planes: Tensor, sigma: float) -> Tensor:
    """Blur (planes, rows, columns) with a Gaussian."""
    if sigma > _MAX_FULL_SIZE_SIGMA:
        small = blur(avg_pool2d(planes, _SHRINK_FACTOR), sigma / _SHRINK_FACTOR)
        return interpolate(small[None], planes.shape[1:], mode="bilinear")[0]
    radius = round(_RADIUS_IN_SIGMAS * sigma + _ROUND_HALVES_UP)
    gaussian = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2)
    taps = (gaussian / gaussian.sum()).tolist()
    padded = pad(planes, [radius] * 4, mode="replicate")
    return _convolve(_convolve(padded, taps, axis=1), taps, axis=2)


def _convolve(padded: Tensor, taps: list[float], axis: int) -> Tensor:
    """Convolve along one axis. Shifted sums are several times faster than so thin a `conv2d`."""
    length = padded.shape[axis] - len(taps) + 1
    total = torch.zeros_like(padded.narrow(axis, 0, length))
    for shift, tap in enumerate(taps):
        total.add_(padded.narrow(axis, shift, length), alpha=tap)
    return total
