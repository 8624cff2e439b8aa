"""From class scores to labels, and from labels to something to look at."""

import colorsys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.contrast import Picture

Labels = NDArray[np.unsignedinteger[Any]]

_GOLDEN_TURN = 0.618034


def label_dtype(classes: Sequence[int]) -> np.dtype[Any]:
    return np.min_scalar_type(max(classes))


def decide(logits: NDArray[np.float32], classes: Sequence[int], shape: tuple[int, ...]) -> Labels:
    """Give each pixel of `shape` the class with the highest logit, or 0 where none is positive."""
    labels = np.zeros(shape, label_dtype(classes))
    highest = np.zeros(shape, np.float32)
    for value, grid in zip(classes, logits, strict=True):
        enlarged = enlarge(grid, shape)
        labels[enlarged > highest] = value
        np.maximum(highest, enlarged, out=highest)
    return labels


def enlarge(grid: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if grid.shape == tuple(shape):
        return grid
    return np.asarray(Image.fromarray(grid).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def resize_mask(mask: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.array(Image.fromarray(mask).resize((shape[1], shape[0]), Image.Resampling.NEAREST))


def without_colour(channels: NDArray[Any]) -> NDArray[Any]:
    """Labels from (..., channels). Grey stays; a colour becomes 16 R + 4 G + B, of each channel's top two bits."""
    if channels.shape[-1] == 4 and channels.dtype == np.uint8:
        channels = _on_black(channels[..., :3], channels[..., 3:])
    if np.ma.allequal(channels, channels[..., :1]):
        return channels[..., 0].copy()
    if channels.shape[-1] == 3 and channels.dtype == np.uint8:
        red, green, blue = np.moveaxis(channels, -1, 0)
        labels: NDArray[Any] = (red >> 6 << 4) | (green >> 6 << 2) | blue >> 6
        colours = np.unique(red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue)
        if len(colours) == len(np.unique(labels)) and np.array_equal(labels > 0, channels.any(-1)):
            return labels
    raise FewshotError(
        "its colours are blended or too alike to be classes. Save it with a palette, or as grey values."
    )


def _on_black(colours: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    """A mask that was painted on a clear layer. Black paint is a class there."""
    if alpha.all() or not alpha.any():
        return colours
    painted: NDArray[Any] = colours * (is_painted := alpha > alpha.max() // 2)
    return painted if painted.any() else is_painted * np.uint8(255)


def undo_ringing(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A mask of one class, without the greys that JPEG leaves along its edges."""
    from scipy.ndimage import morphological_gradient

    peak = int(grey.max())
    plateaus = grey[(morphological_gradient(grey, 5) <= peak // 32) & (grey > peak // 16)]
    level = np.median(plateaus) if plateaus.size else peak
    mask, in_between = grey > level / 2, (grey > level / 4) & (grey < level * 3 / 4)
    if (plateaus.size and np.ptp(plateaus) > peak // 8) or in_between.sum() > mask.sum() / 4:
        raise FewshotError(
            "JPEG changes label values, so it can hold only a black and white mask. Use PNG."
        )
    return np.asarray(mask * np.uint8(255 if peak >= 64 else 1))


@cache
def palette() -> NDArray[np.uint8]:
    """(256, 3): black, then hues that stay far apart."""
    hues = [colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.8, 255) for number in range(255)]
    return np.array([(0, 0, 0), *hues], np.uint8)


def overlay(picture: Picture, labels: Labels) -> Picture:
    """Tinted, and outlined in the opposite colour, which shows even where the object has the tint's own."""
    from skimage.segmentation import find_boundaries

    colours = palette()[(labels.astype(np.int64) - 1) % 255 + 1]
    marked = np.where(
        find_boundaries(labels, connectivity=2)[..., None],
        255 - colours,
        picture // 2 + colours // 2,
    )
    return np.where(labels[..., None] > 0, marked, picture)
