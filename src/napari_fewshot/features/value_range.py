"""Measure the range of an image's values, without its specks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Mask

_NOISE_ROUGHNESS = 0.15
"""White noise has about twice this, and a picture of anything seldom half."""
_MAX_ROUGHNESS_OVER_USUAL = 2.5
_MAX_SHARE_OF_SPECKS = 0.01
_MAX_SHARE_OF_AN_OVERLAY = 0.1
_MIN_GAP_OVER_RANGE = 0.15
_MAX_GAPS = 3
_SAMPLED_LINES = 48
_WORKING_SIDE = 1024


class Sample(NamedTuple):
    """A part of an image, to measure."""

    pixels: Array
    """(height, width, channels), with the gaps filled."""
    valid: Mask


@dataclass(frozen=True)
class ValueRange:
    """The values of one channel, or of the three colours together."""

    low: float
    high: float
    roughness: float
    """The mean step between neighbouring pixels, as a share of the range."""
    level: float
    """The median of the brighter pixels. In a scan, that is the tissue and not the air."""
    median: float
    """The value of the background, in most pictures."""
    channel_ends: tuple[tuple[float, float], ...] = ()
    """Each channel's dark and bright values, which tell the bands of a scene apart."""

    @property
    def span(self) -> float:
        """The distance from the darkest to the brightest."""
        return self.high - self.low

    def is_noise(self, usual: "ValueRange | None") -> bool:
        """Tell whether the range holds nothing but noise, by the references' standard if given."""
        standard = _MAX_ROUGHNESS_OVER_USUAL * usual.roughness if usual else 0
        return self.span <= 0 or self.roughness > max(_NOISE_ROUGHNESS, standard)


def measure_range(samples: Sequence[Sample], usual: ValueRange | None = None) -> ValueRange:
    """Find the narrowest range that leaves out specks, unless they are all there is to see.

    A speck is a hot pixel, or a few that a gap parts from all other values.
    """
    samples = [_thinned(sample) for sample in samples if sample.valid.any()]
    if not samples:
        return ValueRange(0, 0, 0, 0, 0)
    brightest = np.concatenate([_reached(it.pixels, np.maximum, np.minimum) for it in samples])
    darkest = np.concatenate([_reached(it.pixels, np.minimum, np.maximum) for it in samples])
    count = int(len(brightest) * _MAX_SHARE_OF_SPECKS) + 1
    top = _highest(brightest, count + _overlay_size(brightest, brightest.max()))
    bottom = -_highest(darkest, count + _overlay_size(darkest, darkest.min()), sign=-1)
    pairs = np.concatenate([_neighbours(sample) for sample in samples], axis=1).astype(float)
    steps = np.abs(pairs[1] - pairs[0])
    # Values that are whole numbers have gaps everywhere.
    min_gap = 2 * float(np.median(steps[steps > 0])) if steps.any() else 0
    highs = _ends_before_gaps(top, bottom[0], min_gap)
    lows = [-end for end in _ends_before_gaps(-bottom, -top[0], min_gap)]
    candidates = sorted(itertools.product(lows, highs), key=lambda ends: ends[1] - ends[0])
    if highs[-1] <= lows[-1]:  # Nothing is wider than a pixel.
        planes = [sample.pixels for sample in samples]
        candidates = [(float(min(map(np.min, planes))), float(max(map(np.max, planes))))]

    for low, high in candidates:
        measured = _described(pairs.clip(low, high), low, high)
        if not measured.is_noise(usual):
            break
    return measured


def _thinned(sample: Sample) -> Sample:
    step = max(min(sample.valid.shape) // _WORKING_SIDE, 1)
    pixels = sample.pixels[::step, ::step]
    return Sample(
        pixels.view(np.uint8) if pixels.dtype == bool else pixels, sample.valid[::step, ::step]
    )


def _reached(pixels: Array, over_channels: np.ufunc, over_neighbours: np.ufunc) -> Array:
    """List what each 2 x 2 block reaches as a whole. Percentiles would lose a small spot."""
    plane = reduce(over_channels, np.moveaxis(pixels, -1, 0))
    plane = over_neighbours(plane[1:], plane[:-1]) if len(plane) > 1 else plane
    plane = over_neighbours(plane[:, 1:], plane[:, :-1]) if plane.shape[1] > 1 else plane
    values: Array = plane.ravel()
    return values


def _overlay_size(values: Array, extreme: float) -> int:
    """Count the pixels of a burnt-in scale bar or caption, which are all of one extreme value."""
    count = int(np.count_nonzero(values == extreme))
    return count if count <= _MAX_SHARE_OF_AN_OVERLAY * len(values) else 0


def _highest(values: Array, count: int, sign: int = 1) -> Array:
    """Return the highest `count` of the values times `sign`, in ascending order."""
    if values.dtype.itemsize == 1:  # NumPy has no quick partition for bytes.
        values = values.astype(np.int16)
    if sign > 0:
        return np.sort(np.partition(values, -count)[-count:].astype(float))
    return np.sort(-np.partition(values, count - 1)[:count].astype(float))


def _ends_before_gaps(tail: Array, other_end: float, min_gap: float) -> list[float]:
    """List where some ascending values could be cut: before a wide gap, and at their end."""
    is_gap = np.diff(tail) > np.maximum(_MIN_GAP_OVER_RANGE * (tail[:-1] - other_end), min_gap)
    return [*tail[:-1][is_gap][:_MAX_GAPS].tolist(), float(tail[-1])]


def _neighbours(sample: Sample) -> Array:
    """Take pairs of valid neighbours along a few rows and columns, as (2, pairs, channels)."""
    pairs = []
    for pixels, valid in (sample, (sample.pixels.swapaxes(0, 1), sample.valid.T)):
        lines = slice(None, None, max(len(valid) // _SAMPLED_LINES, 1))
        steps = max(valid.shape[1] // (4 * _SAMPLED_LINES), 1)
        first = (lines, slice(None, -1, steps))
        second = (lines, slice(1, None, steps))
        both = valid[first] & valid[second]
        pairs.append(np.stack([pixels[first][both], pixels[second][both]]))
    return np.concatenate(pairs, axis=1)


def _described(pairs: Array, low: float, high: float) -> ValueRange:
    if high <= low or not pairs.size:
        return ValueRange(low, high, 0, low, low)
    values = pairs[0]
    grey = values.mean(axis=-1)
    dark, bright = np.percentile(values, [2, 98], axis=0).tolist()
    return ValueRange(
        low=low,
        high=high,
        roughness=float(np.abs(pairs[1] - values).mean()) / (high - low),
        level=float(np.median(grey[grey >= min(grey.mean(), grey.max())])),
        median=float(np.median(grey)),
        channel_ends=tuple(zip(dark, bright, strict=True)),
    )
