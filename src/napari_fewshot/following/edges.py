"""Draw a coarse outline to its picture's edges, with the fast guided filter of He and Sun."""

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from napari_fewshot.core.arrays import Floats, PlaneShape, RGBImage
from napari_fewshot.methods.probe.pixel_features import blur

_SIDE = 128
"""Of the grid on which the scores are fitted to the colours."""
_SIGMA = 2
_RIDGE = 0.0005
_MAX_SCORE = 0.5
"""Only the outline matters. Surer scores beside it would pull it towards their side."""


def follow_edges(scores: Floats, picture: RGBImage, shape: PlaneShape) -> Floats:
    """Return scores that span a picture on a grid of `shape`, with the picture's detail.

    Around each cell, they are fitted by a linear function of the colour.
    """
    coarse = (_SIDE, _SIDE)
    colours = _colours(picture, coarse)
    given = torch.from_numpy(scores)[None].float()
    wanted = _resized(given, coarse).clamp(-_MAX_SCORE, _MAX_SCORE)
    mean_colour = blur(colours, _SIGMA)
    mean_score = blur(wanted, _SIGMA)
    products = blur((colours[:, None] * colours).flatten(0, 1), _SIGMA).view(3, 3, *coarse)
    variance = (products - mean_colour[:, None] * mean_colour).permute(2, 3, 0, 1)
    covariance = (blur(colours * wanted, _SIGMA) - mean_colour * mean_score).permute(1, 2, 0)
    slopes = torch.linalg.solve(variance + _RIDGE * torch.eye(3), covariance).permute(2, 0, 1)
    offsets = mean_score - (slopes * mean_colour).sum(0)

    lines = _resized(blur(torch.cat([slopes, offsets]), _SIGMA), shape)
    fitted = (lines[:3] * _colours(picture, shape)).sum(0) + lines[3]
    plain = _resized(given, shape)[0]
    cut_off = plain - plain.clamp(-_MAX_SCORE, _MAX_SCORE)
    return (fitted + cut_off).numpy()


def _colours(picture: RGBImage, shape: PlaneShape) -> Tensor:
    resized = PIL.Image.fromarray(picture).resize(shape[::-1], PIL.Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(resized)).permute(2, 0, 1) / 255


def _resized(planes: Tensor, shape: PlaneShape) -> Tensor:
    return interpolate(planes[None], shape, mode="bilinear", antialias=True)[0]
