"""Turn a plane of any type and range into the 8-bit RGB picture that the networks expect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.tile import Tile
from napari_fewshot.images.mixing import Mixing, mix

Picture = NDArray[np.uint8]
"""(height, width, 3)"""

# A plane whose range and roughness both differ this much from the references' is not just exposed differently.
_RANGE_RATIO = 4.0
_ROUGHNESS_RATIO = 2.5


@dataclass(frozen=True)
class Window:
    """The values shown as black and as white, and the mean step between neighbours as a share of that range."""

    dtype: str
    low: float
    high: float
    roughness: float

    @property
    def span(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Stretched:
    channels: NDArray[np.uint8]
    """(height, width, channels)"""
    valid: NDArray[np.bool_]
    windows: tuple[Window, ...]
    pixels: NDArray[Any]


def render(plane: NDArray[Any], usual: Sequence[Window] = (), mixing: Mixing | None = None) -> Tile:
    """The picture of a (height, width, channels) plane. `usual` and `mixing` come from the references."""
    if mixing and len(mixing) != plane.shape[-1] + 1:  # RGB, where the references were RGBA.
        mixing = None
    stretched = stretch_channels(plane, usual, keep_all=mixing is not None)
    return Tile(stretched.pixels, stretched.valid, in_colour(stretched.channels, mixing))


def stretch_channels(
    plane: NDArray[Any], usual: Sequence[Window] = (), *, keep_all: bool = False
) -> Stretched:
    """Three channels are a colour image and share one window. Any other number are stretched one by one."""
    pixels, valid = _fill_gaps(plane)
    values = pixels if keep_all else _drop_redundant_channels(pixels)
    bands = [values] if values.shape[-1] == 3 else np.split(values, values.shape[-1], axis=-1)
    windows = [_measure(band) for band in bands]
    if len(usual) == len(bands):
        windows = [_choose(*each) for each in zip(bands, windows, usual, strict=True)]
    shown = [_stretch(band, window) for band, window in zip(bands, windows, strict=True)]
    return Stretched(np.concatenate(shown, -1), valid, tuple(windows), pixels)


def in_colour(channels: NDArray[np.uint8], mixing: Mixing | None) -> Picture:
    """Without a mixing, the channels are dealt in turn to red, green and blue, where the brightest shows."""
    if mixing:
        return mix(channels, mixing)
    if channels.shape[-1] in (1, 3):
        return channels if channels.shape[-1] == 3 else channels.repeat(3, -1)
    return np.stack([channels[..., colour::3].max(-1, initial=0) for colour in range(3)], -1)


def needs_mixing(plane: NDArray[Any]) -> bool:
    return bool(
        plane.shape[-1] > 3 and _drop_redundant_channels(_fill_gaps(plane)[0]).shape[-1] > 3
    )


def typical_windows(windows: Sequence[tuple[Window, ...]]) -> tuple[Window, ...]:
    """The windows of the reference whose range is the median one."""
    return sorted(windows, key=lambda each: sum(window.span for window in each))[len(windows) // 2]


def _fill_gaps(plane: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Give each pixel without data its nearest neighbour's value, which adds no edge and moves no window."""
    values = np.asarray(plane)
    if values.dtype.kind != "f" and not np.ma.is_masked(plane):
        return values, np.ones(values.shape[:2], bool)
    valid = (np.isfinite(values) & ~np.ma.getmaskarray(plane)).all(axis=-1)
    if valid.all():
        return values, valid
    if not valid.any():
        return np.zeros_like(values), valid
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return values[rows, columns], valid


def _drop_redundant_channels(values: NDArray[Any]) -> NDArray[Any]:
    """An opaque alpha channel, and the copies in grey that was saved as RGB."""
    if values.shape[-1] == 4 and (values[..., 3] == values[0, 0, 3]).all():
        values = values[..., :3]
    if values.shape[-1] == 3 and all(
        np.array_equal(values[..., 0], values[..., each]) for each in (1, 2)
    ):
        values = values[..., :1]
    return values


def _measure(band: NDArray[Any]) -> Window:
    low, high = _colour_range(band) if band.shape[-1] == 3 else _range_without_hot_pixels(band)
    rows = band[:: max(1, len(band) // 64)].astype(np.float64)
    step = float(np.abs(np.diff(rows, axis=1)).mean())
    return Window(band.dtype.name, low, high, step / (high - low) if high > low else 0.0)


def _colour_range(band: NDArray[Any]) -> tuple[float, float]:
    """A photo keeps its colours, whether it is stored in 0..1, in 8 bits or in 16."""
    if band.dtype == np.uint8:
        return 0.0, 255.0
    least, most = float(band.min()), float(band.max())
    for white in (1.0, 255.0, 65535.0):
        if least >= 0 and white / 4 < most <= white:
            return 0.0, white
    low, high = _range_without_hot_pixels(band)
    margin = (high - low) / 2
    return max(least, low - margin), min(most, high + margin)


def _range_without_hot_pixels(band: NDArray[Any]) -> tuple[float, float]:
    """The extremes that a whole 2 x 2 block reaches. Percentiles would flatten one small spot."""
    height, width = band.shape[0] // 2 * 2, band.shape[1] // 2 * 2
    corners = np.stack([band[row:height:2, column:width:2] for row in (0, 1) for column in (0, 1)])
    low, high = float(corners.max(axis=0).min()), float(corners.min(axis=0).max())
    return (low, high) if high > low else (float(band.min()), float(band.max()))


def _choose(band: NDArray[Any], own: Window, usual: Window) -> Window:
    """A plane's own window, unless that would blow up an empty plane or darken one with a speck of dust."""
    if (
        own.dtype == usual.dtype
        and _differ(own.span, usual.span, _RANGE_RATIO)
        and _differ(own.roughness, usual.roughness, _ROUGHNESS_RATIO)
        and usual.low - usual.span
        <= np.median(band[::4, ::4].astype(np.float64))
        <= usual.high + usual.span
    ):
        return usual
    return own


def _differ(first: float, second: float, ratio: float) -> bool:
    return max(first, second) > ratio * min(first, second)


def _stretch(band: NDArray[Any], window: Window) -> NDArray[np.uint8]:
    if band.dtype == np.uint8 and (window.low, window.high) == (0, 255):
        return band
    if window.span <= 0:
        return np.zeros(band.shape, np.uint8)
    values: NDArray[Any] = band.astype(np.result_type(band.dtype, np.float32))
    values -= window.low
    values *= 255 / window.span
    np.rint(values.clip(0, 255, out=values), out=values)
    return values.astype(np.uint8)
