"""What each pixel and its neighbourhood look like: colour at four scales, edges, ridges and grain."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.features.networks import stretch


def pixel_features(picture: RGBImage, side: int) -> Tensor:
    """(side * side, 20). Saved segmenters hold weights for exactly these."""
    red, green, blue = stretch(picture, side)
    colours = torch.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue])
    fine, medium = _blur(colours, 1), _blur(colours, 2.5)
    fine_shape = _shape(fine[0], 1)
    grain = _blur((colours[:1] - fine[:1]).abs(), 2.5)
    blurred = [fine, medium, _blur(colours, 6), _blur(colours, 12)]
    return (
        torch.cat([*blurred, fine_shape, _shape(medium[0], 2.5), _blur(fine_shape[:1], 6), grain])
        .flatten(1)
        .T
    )


def _shape(brightness: Tensor, scale: float) -> Tensor:
    """The gradient's length, and the sum and the difference of the Hessian's eigenvalues."""
    y, x = torch.gradient(brightness)
    (yy, xy), (xx,) = torch.gradient(y), torch.gradient(x, dim=1)
    return torch.stack(
        [y.hypot(x) * scale, (yy + xx) * scale**2, (yy - xx).hypot(2 * xy) * scale**2]
    )


def _blur(planes: Tensor, sigma: float) -> Tensor:
    if sigma > 3:  # At a quarter of the size, which looks the same.
        return interpolate(
            _blur(avg_pool2d(planes, 4), sigma / 4)[None], planes.shape[1:], mode="bilinear"
        )[0]
    radius = round(2.5 * sigma + 0.01)
    taps = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2)
    blurred = pad(planes, [radius] * 4, mode="replicate")
    for axis in (1, 2):  # Shifted sums are several times faster than so thin a convolution.
        padded, blurred = blurred, torch.zeros_like(blurred.narrow(axis, 0, planes.shape[axis]))
        for shift, tap in enumerate((taps / taps.sum()).tolist()):
            blurred.add_(padded.narrow(axis, shift, planes.shape[axis]), alpha=tap)
    return blurred
