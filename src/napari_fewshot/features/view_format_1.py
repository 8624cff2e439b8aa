"""The contrast that segmenters of format version 1 were fitted with, and so go on using."""

from dataclasses import dataclass

import numpy as np

from napari_fewshot.core.arrays import Array, PlaneShape, has_data
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.contrast import Limits, stretch
from napari_fewshot.features.padding import fill_gaps
from napari_fewshot.features.value_range import Sample
from napari_fewshot.features.view import View, to_rgb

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
class Format1View(View):
    """Each region gets its own limits, three channels share theirs, and padding counts."""

    usual_limits: tuple[ContrastLimits, ...] = ()

    def for_image(self, image: Image, *, is_tiled: bool = False, is_one_take: bool = False) -> View:
        """Return this view, which is the same for every image."""
        return self

    def sample(self, region: Region, shape: PlaneShape | None = None) -> tuple[Sample, Region]:
        """Read a region's pixels, with their gaps filled."""
        pixels = region.read(self.channels)
        if shape and region.shape != shape:
            rows, columns = (
                np.pad(np.arange(size), (0, wanted - size), "symmetric")
                for size, wanted in zip(region.shape, shape, strict=True)
            )
            pixels = pixels[rows][:, columns]
        valid = np.asarray(has_data(pixels).all(axis=-1))
        return Sample(fill_gaps(pixels, valid), valid), region

    def tile(self, sample: Sample, region: Region) -> Tile:
        """Make the tile that a method sees of a sample."""
        pixels = sample.pixels
        is_projected = self.projection is not None and len(self.projection) == pixels.shape[-1] + 1
        values = pixels if is_projected else _drop_redundant_channels(pixels)
        count = values.shape[-1]
        bands = [values] if count == 3 else np.split(values, count, axis=-1)
        measured = [_measure(band) for band in bands]
        if len(self.usual_limits) == len(bands):
            measured = list(map(_own_or_usual, bands, measured, self.usual_limits))
        channels = stretch(values, [Limits(band.low, band.high) for band in measured])
        return Tile(*sample, to_rgb(channels, self.projection))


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
