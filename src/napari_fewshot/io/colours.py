"""Turn the colours of a painted mask into labels, and labels into colours."""

import colorsys
from functools import cache

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.io.soft_edges import is_fringe, near, solid_values

_GOLDEN_TURN = 0.618034
_SATURATION = 0.8
_JPEG_RINGING_WIDTH = 5
_DARKEST_COLOUR = 64


def colours_to_labels(channels: Array) -> Array:
    """Read labels from (..., channels). Grey keeps its value, and a colour gets its code."""
    if channels.shape[-1] == 4 and channels.dtype == np.uint8:
        channels = _on_black(channels[..., :3], channels[..., 3:])
    if np.ma.allequal(channels, channels[..., :1]):
        return channels[..., 0].copy()
    is_used = np.asarray(channels).reshape(-1, channels.shape[-1]).any(axis=0)
    if is_used.sum() == 1 and channels.max() < _DARKEST_COLOUR:  # Numbers in one channel.
        return channels[..., is_used.argmax()].copy()
    if channels.shape[-1] == 3 and channels.dtype == np.uint8:
        channels = _without_blends(channels)
        labels = colour_code(channels)
        colours = np.unique(_packed(channels))
        has_own_codes = len(colours) == len(np.unique(labels))
        if has_own_codes and np.array_equal(labels > 0, channels.any(-1)):
            return labels
    raise FewshotError(
        "its colours are blended or too alike to be classes. "
        "Save it with a palette, or as grey values."
    )


def colour_code(colours: RGBImage) -> Array:
    """Return 16 R + 4 G + B, of each channel's top two bits. Red is 48."""
    red, green, blue = np.moveaxis(colours >> 6, -1, 0)
    code: Array = red << 4 | green << 2 | blue
    return code


def jpeg_to_mask(grey: Array) -> Labels:
    """Recover a mask of one class, without the greys that JPEG leaves along its edges."""
    from scipy.ndimage import morphological_gradient

    peak = int(grey.max())
    is_flat = morphological_gradient(grey, _JPEG_RINGING_WIDTH) <= peak // 32
    plateaus = grey[is_flat & (grey > peak // 16)]
    level = np.median(plateaus) if plateaus.size else peak
    mask = grey > level / 2
    in_between = (grey > level / 4) & (grey < level * 3 / 4)
    has_several_levels = plateaus.size > 0 and np.ptp(plateaus) > peak // 8
    if has_several_levels or in_between.sum() > mask.sum() / 4:
        raise FewshotError(
            "JPEG changes label values, so it can hold only a black and white mask. Use PNG."
        )
    white = 255 if peak >= 64 else 1
    return np.where(mask, white, 0).astype(np.uint8)


@cache
def palette() -> Array:
    """Return the colour of each label up to 255: black, then hues that stay far apart."""
    hues = [number * _GOLDEN_TURN % 1 for number in range(255)]
    colours = [colorsys.hsv_to_rgb(hue, _SATURATION, 255) for hue in hues]
    return np.array([(0, 0, 0), *colours], np.uint8)


def overlay(picture: RGBImage, labels: Labels) -> RGBImage:
    """Tint the labelled pixels of a picture, and outline them in the opposite colour."""
    from skimage.segmentation import find_boundaries

    colours = palette()[(labels.astype(np.int64) - 1) % 255 + 1]
    is_outline = find_boundaries(labels, connectivity=2)[..., None]
    marked = np.where(is_outline, 255 - colours, picture // 2 + colours // 2)
    return np.where(labels[..., None] > 0, marked, picture)


def _packed(colours: RGBImage) -> Array:
    red, green, blue = np.moveaxis(np.asarray(colours), -1, 0).astype(np.uint32)
    packed: Array = red << 16 | green << 8 | blue
    return packed


def _without_blends(colours: RGBImage) -> RGBImage:
    """Give the pixels of a smoothed edge the nearest of the colours that fill an area."""
    packed = _packed(colours)
    solid = solid_values(packed)
    is_blend = ~np.isin(packed, solid)
    if packed.ndim != 2 or not is_fringe(packed, is_blend):
        return colours
    choices = np.stack([solid >> 16, solid >> 8 & 255, solid & 255], axis=-1).astype(int)
    distances = np.square(colours[is_blend][:, None] - choices).sum(axis=-1)
    # A blend may resemble a third colour, so only those that are near in the picture count.
    for number, value in enumerate(solid):
        distances[~near(packed == value)[is_blend], number] = distances.max()
    cleaned = colours.copy()
    cleaned[is_blend] = choices[distances.argmin(axis=1)]
    return cleaned


def _on_black(colours: Array, alpha: Array) -> Array:
    """Flatten a mask that was painted on a clear layer. Black paint is a class there."""
    if alpha.all() or not alpha.any():
        return colours
    is_painted = alpha > alpha.max() // 2
    painted = np.where(is_painted, colours, 0)
    return painted if painted.any() else np.where(is_painted, 255, 0).astype(np.uint8)
