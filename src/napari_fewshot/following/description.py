"""Describe a close-up of a plane, cell by cell, by DINOv2's features and by its own values."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from napari_fewshot.core.arrays import Floats, Mask, RGBImage
from napari_fewshot.core.region import Box
from napari_fewshot.features.dino import QUARTERS
from napari_fewshot.features.networks import resize_to_square
from napari_fewshot.methods.probe.pixel_features import blur

ENCODER_SIDE = 224
GRID_SIDE = 64
GRID_SHAPE = (GRID_SIDE, GRID_SIDE)

Encode = Callable[[RGBImage], Tensor]
"""From a picture to its tokens, as `DinoQuarters` gives them."""

_TOKEN_FEATURES = 128
_COLOURS = slice(_TOKEN_FEATURES, _TOKEN_FEATURES + 3)
# Early blocks see texture, which lasts from plane to plane. Late ones see shape, which does not.
_QUARTER_WEIGHTS = (2, 1, 1, 0.5)
# What all of a plane's tokens share says where the plane lies, and not what a cell shows.
_SHARE_OF_THE_MEAN_REMOVED = 0.7

# The Gaussians' sigmas, in cells, and the weights of the features that they give.
_FINE = 0.7
_MEDIUM = 1.5
_COARSE = 3
_GRAIN = 2
_BLURRED_WEIGHT = 0.7
_DETAIL_WEIGHT = 1.7
_GRAIN_WEIGHT = 4

_VALUE_WEIGHT = 0.62
_SURROUNDINGS = GRID_SIDE / 8
_SHARE_OF_THE_OBJECTS_SPREAD = 0.6
_MIN_SPREAD = 0.02


class CloseUp(NamedTuple):
    """A box of a plane, on a grid of `GRID_SHAPE`."""

    box: Box
    picture: RGBImage
    features: Tensor
    """(cells, features)"""

    @property
    def brightness(self) -> Floats:
        """The picture in grey, on the grid."""
        return self.features[:, _COLOURS].mean(1).view(GRID_SHAPE).numpy()

    @property
    def cell_size(self) -> Tensor:
        """A cell's height and width, in pixels."""
        return torch.tensor(self.box.shape) / GRID_SIDE

    def centres(self) -> tuple[Tensor, Tensor]:
        """Return where the grid's rows, and its columns, lie on the plane."""
        steps = torch.arange(GRID_SIDE) + 0.5
        height, width = self.cell_size
        return self.box.top + steps * height, self.box.left + steps * width


def describe(picture: RGBImage, box: Box, encode: Encode) -> CloseUp:
    """Describe a box of a picture."""
    crop = np.ascontiguousarray(picture[box.slices])
    tokens = encode(crop).float()
    tokens = tokens @ _projection(tokens.shape[-1])
    tokens -= _SHARE_OF_THE_MEAN_REMOVED * tokens.mean((0, 1))
    upsampled = interpolate(tokens.permute(2, 0, 1)[None], GRID_SHAPE, mode="bilinear")[0]

    colours = resize_to_square(crop, GRID_SIDE)
    doubled = resize_to_square(crop, 2 * GRID_SIDE)
    grain = avg_pool2d((doubled - blur(doubled, _GRAIN)).abs(), 2)
    features = [
        upsampled,
        colours,
        _BLURRED_WEIGHT * blur(colours, _MEDIUM),
        _DETAIL_WEIGHT * (blur(colours, _FINE) - blur(colours, _COARSE)),
        _GRAIN_WEIGHT * blur(grain, _MEDIUM),
    ]
    return CloseUp(box, crop, torch.cat(features).flatten(1).T.contiguous())


def feature_weights(close_up: CloseUp, mask: Mask) -> Tensor:
    """Weigh each feature by how little it varies in and around a labelled structure.

    So a structure of even brightness is told from its neighbours by small differences.
    """
    features = close_up.features

    def spread(cells: Mask) -> float:
        colours = features[torch.from_numpy(cells).flatten(), _COLOURS]
        return max(float(colours.var(0, correction=0).sum().sqrt()), _MIN_SPREAD)

    inside = 2 * spread(mask)
    around = spread(ndimage.distance_transform_edt(~mask) < _SURROUNDINGS)
    share = _SHARE_OF_THE_OBJECTS_SPREAD
    weights = torch.full(
        features.shape[1:], _VALUE_WEIGHT / (inside**share * around ** (1 - share))
    )
    weights[:_TOKEN_FEATURES] = 1 / features[:, :_TOKEN_FEATURES].var(0).sum().sqrt()
    return weights


@cache
def _projection(channels: int) -> Tensor:
    """Make a random projection, which keeps the distances between tokens in far fewer features.

    Principal components of the labelled plane would be blind to tissue that it does not show.
    """
    generator = torch.Generator().manual_seed(0)
    random = torch.randn(channels, _TOKEN_FEATURES, generator=generator)
    weights = torch.tensor(_QUARTER_WEIGHTS).sqrt().repeat_interleave(channels // QUARTERS)
    projection: Tensor = torch.linalg.qr(random).Q * weights[:, None]
    return projection
