"""Turn pixels of any type and range into the 8-bit RGB picture that the encoders expect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_fewshot.core.arrays import Array, Mask, PlaneShape, RGBImage
from napari_fewshot.core.region import Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.projection import ChannelProjection, project

# A plane whose range and roughness both differ this much from the references' is empty or dusty,
# and not just exposed differently.
_RANGE_RATIO = 4.0
_ROUGHNESS_RATIO = 2.5
_ROUGHNESS_ROWS = 64
_USUAL_WHITES = (1.0, 255.0, 65535.0)


@dataclass(frozen=True)
class ContrastLimits:
    """The values shown as black and as white."""

    dtype: str
    low: float
    high: float
    roughness: float
    """The mean step between neighbouring pixels, as a share of the range."""

    @property
    def span(self) -> float:
        """The range from black to white."""
        return self.high - self.low


@dataclass(frozen=True)
class Stretched:
    """A plane whose channels are each in 0..255, but not yet made into three."""

    pixels: Array
    """As stored, with the gaps filled."""
    valid: Mask
    channels: Array
    limits: tuple[ContrastLimits, ...]

    def to_tile(self, projection: ChannelProjection | None) -> Tile:
        """Make the tile that a method sees."""
        return Tile(self.pixels, self.valid, _to_rgb(self.channels, projection))


@dataclass(frozen=True)
class Contrast:
    """How to show a region to an encoder. The references decide it."""

    usual_limits: tuple[ContrastLimits, ...] = ()
    projection: ChannelProjection | None = None
    channels: tuple[int, ...] | None = None
    """The channels to use. By default, all."""

    def read(self, region: Region, shape: PlaneShape | None = None) -> Tile:
        """Read a region as a tile. One smaller than `shape` is mirrored up to it, to keep scale."""
        pixels = region.read(self.channels)
        if shape and region.shape != shape:
            rows = _mirrored_indices(region.shape[0], shape[0])
            columns = _mirrored_indices(region.shape[1], shape[1])
            pixels = pixels[rows][:, columns]
        return self.apply(pixels)

    def apply(self, pixels: Array) -> Tile:
        """Make a tile from (height, width, channels)."""
        # A projection that was learned on RGBA does not fit RGB.
        fits = self.projection is not None and len(self.projection) == pixels.shape[-1] + 1
        stretched = stretch_channels(pixels, self.usual_limits, keep_all=fits)
        return stretched.to_tile(self.projection if fits else None)


def stretch_channels(
    plane: Array, usual: Sequence[ContrastLimits] = (), *, keep_all: bool = False
) -> Stretched:
    """Stretch a plane to 0..255. Three channels are colours, and share their limits."""
    pixels, valid = _fill_gaps(plane)
    values = pixels if keep_all else _drop_redundant_channels(pixels)
    count = values.shape[-1]
    bands = [values] if count == 3 else np.split(values, count, axis=-1)
    limits = [_measure(band) for band in bands]
    if len(usual) == len(bands):
        limits = list(map(_own_or_usual, bands, limits, usual))
    channels = np.concatenate(list(map(_stretch, bands, limits)), axis=-1)
    return Stretched(pixels, valid, channels, tuple(limits))


def needs_projection(plane: Array) -> bool:
    """Tell whether a plane has more than three channels that show something of their own."""
    pixels, _ = _fill_gaps(plane)
    return bool(_drop_redundant_channels(pixels).shape[-1] > 3)


def typical_limits(limits: Sequence[tuple[ContrastLimits, ...]]) -> tuple[ContrastLimits, ...]:
    """Return the limits of the reference whose range is the median one."""
    by_range = sorted(limits, key=lambda bands: sum(band.span for band in bands))
    return by_range[len(limits) // 2]


def _mirrored_indices(size: int, wanted: int) -> Array:
    return np.pad(np.arange(size), (0, wanted - size), "symmetric")


def _to_rgb(channels: Array, projection: ChannelProjection | None) -> RGBImage:
    if projection:
        return project(channels, projection)
    if channels.shape[-1] == 3:
        return channels
    if channels.shape[-1] == 1:
        return channels.repeat(3, axis=-1)
    # The channels are dealt in turn to red, green and blue, where the brightest shows.
    colours = [channels[..., colour::3].max(axis=-1, initial=0) for colour in range(3)]
    return np.stack(colours, axis=-1)


def _fill_gaps(plane: Array) -> tuple[Array, Mask]:
    """Give each pixel without data its nearest neighbour's value, which adds no edge."""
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


def _drop_redundant_channels(values: Array) -> Array:
    """Drop an opaque alpha channel, and the copies in grey that was saved as RGB."""
    if values.shape[-1] == 4 and (values[..., 3] == values[0, 0, 3]).all():
        values = values[..., :3]
    if values.shape[-1] == 3:
        red, green, blue = np.moveaxis(values, -1, 0)
        if np.array_equal(red, green) and np.array_equal(red, blue):
            return values[..., :1]
    return values


def _measure(band: Array) -> ContrastLimits:
    low, high = _colour_range(band) if band.shape[-1] == 3 else _range_without_hot_pixels(band)
    rows = band[:: max(1, len(band) // _ROUGHNESS_ROWS)].astype(np.float64)
    step = float(np.abs(np.diff(rows, axis=1)).mean())
    roughness = step / (high - low) if high > low else 0.0
    return ContrastLimits(band.dtype.name, low, high, roughness)


def _colour_range(band: Array) -> tuple[float, float]:
    """A photo keeps its colours, whether it is stored in 0..1, in 8 bits or in 16."""
    if band.dtype == np.uint8:
        return 0.0, 255.0
    least = float(band.min())
    most = float(band.max())
    for white in _USUAL_WHITES:
        if least >= 0 and white / 4 < most <= white:
            return 0.0, white
    low, high = _range_without_hot_pixels(band)
    margin = (high - low) / 2
    return max(least, low - margin), min(most, high + margin)


def _range_without_hot_pixels(band: Array) -> tuple[float, float]:
    """Find the extremes that a whole 2 x 2 block reaches. Percentiles would lose a small spot."""
    height = band.shape[0] // 2 * 2
    width = band.shape[1] // 2 * 2
    corners = np.stack([band[row:height:2, column:width:2] for row, column in np.ndindex(2, 2)])
    low = float(corners.max(axis=0).min())
    high = float(corners.min(axis=0).max())
    return (low, high) if high > low else (float(band.min()), float(band.max()))


def _own_or_usual(band: Array, own: ContrastLimits, usual: ContrastLimits) -> ContrastLimits:
    """Keep a plane's own limits, unless they would blow up its noise or darken it for dust."""
    is_unusual = (
        own.dtype == usual.dtype
        and _differ(own.span, usual.span, _RANGE_RATIO)
        and _differ(own.roughness, usual.roughness, _ROUGHNESS_RATIO)
    )
    if not is_unusual:
        return own
    median = np.median(band[::4, ::4].astype(np.float64))
    return usual if usual.low - usual.span <= median <= usual.high + usual.span else own


def _differ(first: float, second: float, ratio: float) -> bool:
    return max(first, second) > ratio * min(first, second)


def _stretch(band: Array, limits: ContrastLimits) -> Array:
    if band.dtype == np.uint8 and (limits.low, limits.high) == (0, 255):
        return band
    if limits.span <= 0:
        return np.zeros(band.shape, np.uint8)
    values: Array = band.astype(np.result_type(band.dtype, np.float32))
    values -= limits.low
    values *= 255 / limits.span
    values.clip(0, 255, out=values)
    return np.rint(values, out=values).astype(np.uint8)
