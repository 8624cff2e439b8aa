"""Choose the values that a network sees as black and as white.

Each channel runs from its darkest to its brightest, and colours do so together. What follows
from the references is only this: a window that suits their structure, units that carry over,
and how much noise there is in a picture that shows something.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_fewshot.core.arrays import Array
from napari_fewshot.features.sampling import Depth
from napari_fewshot.features.value_range import Sample, ValueRange, measure_range

_MAX_RANGE_OF_AN_EMPTY_PLANE = 1 / 4
_MIN_ROUGHNESS_OF_AN_EMPTY_PLANE = 1.5
"""Both are relative to the references'."""
_MAX_RANGE_IN_THE_SAME_UNITS = 1.5
_MIN_SHIFT_OF_OTHER_UNITS = 0.1
_MAX_MISFIT_OF_OTHER_UNITS = 1 / 3

# In Hounsfield units.
_AIR = (-1300, -800)
_FAT = (-300, -30)
_TISSUE = (-200, 400)
_MIN_RANGE_OF_A_CT = 150


class Limits(NamedTuple):
    """The values shown as black and as white."""

    low: float
    high: float


@dataclass(frozen=True)
class Contrast:
    """What the references say about contrast. Saved segmenters hold this, so it is a format."""

    usual: tuple[ValueRange, ...] = ()
    """A typical reference's values: one range for grey or for RGB, or else one for each channel."""
    window: tuple[Limits, ...] | None = None
    """In the references' units: the limits that suit their structure, or that the user gave."""
    rule: Literal["auto", "plane", "fixed"] = "auto"
    is_of_a_map: bool = False
    depths: tuple[Depth, ...] = ()
    """Where in its stack `usual` was measured. Another stack is measured in the same places."""

    def limits_for(
        self, samples: Sequence[Sample], *, is_rgb: bool, is_map: bool = False
    ) -> tuple[Limits, ...]:
        """Choose an image's limits from samples of it: one pair for all channels, or for each."""
        count = samples[0].pixels.shape[-1]
        if self.rule == "fixed" and self.window:
            # A grey image may stand in for RGB.
            return self.window if len(self.window) == count else self.window[:1]
        is_one = count == 1 or (count == 3 and (len(self.usual) == 1 if self.usual else is_rgb))
        bands = [samples] if is_one else [channel_of(samples, number) for number in range(count)]
        if len(bands) != len(self.usual):
            return tuple(_ends(measure_range(band)) for band in bands)
        own = list(map(measure_range, bands, self.usual))
        windows = self.window or tuple(map(_ends, self.usual))
        is_scan = is_hounsfield(own) and is_hounsfield(self.usual)
        is_scene = is_map and self.is_of_a_map and _has_same_units(own, self.usual)
        if self.rule == "auto" and (is_scan or is_scene):
            return windows
        return tuple(map(self._carried_over, own, self.usual, windows))

    def _carried_over(self, own: ValueRange, usual: ValueRange, window: Limits) -> Limits:
        """Follow an image's own gain and offset, unless that would blow up an empty one's noise."""
        is_empty = (
            own.span < _MAX_RANGE_OF_AN_EMPTY_PLANE * usual.span
            and own.roughness > _MIN_ROUGHNESS_OF_AN_EMPTY_PLANE * usual.roughness
            and usual.low - usual.span / 2 <= own.median <= usual.high + usual.span / 2
        )
        if is_empty or usual.span <= 0:
            return window
        if own.is_noise(usual) and usual.roughness > 0:
            gain = own.roughness * own.span / (usual.roughness * usual.span)
            return Limits(*(own.median + gain * (end - usual.median) for end in window))
        if self.window is None:
            return _ends(own)
        return Limits(*in_units_of(own, usual, window).tolist())


def in_units_of(own: ValueRange, usual: ValueRange, values: ArrayLike) -> Array:
    """Carry values from the usual units to an image's own, by their darkest and their tissue."""
    values = np.asarray(values, float)
    if is_hounsfield([own]) and is_hounsfield([usual]):
        return values
    if own.level > own.low and usual.level > usual.low:
        gain = (own.level - own.low) / (usual.level - usual.low)
    else:
        gain = own.span / usual.span if usual.span else 1
    converted: Array = own.low + gain * (values - usual.low)
    return converted


def is_hounsfield(ranges: Sequence[ValueRange]) -> bool:
    """Tell a CT by its values, as NIfTI and arrays do not name the modality."""
    if len(ranges) != 1:
        return False
    (values,) = ranges
    has_air_or_fat = any(low <= values.low <= high for low, high in (_AIR, _FAT))
    has_tissue = _TISSUE[0] <= values.level <= _TISSUE[1]
    return has_air_or_fat and has_tissue and values.span > _MIN_RANGE_OF_A_CT


def channel_of(samples: Sequence[Sample], number: int) -> list[Sample]:
    """Take one channel of some samples."""
    return [Sample(pixels[..., number : number + 1], valid) for pixels, valid in samples]


def stretch(pixels: Array, limits: Sequence[Limits]) -> Array:
    """Stretch (height, width, channels) to 0..255, with one pair of limits or one for each."""
    if len(limits) == 1:
        return _stretch(pixels, limits[0])
    bands = np.moveaxis(pixels, -1, 0)
    return np.stack([_stretch(*pair) for pair in zip(bands, limits, strict=True)], axis=-1)


def _stretch(band: Array, limits: Limits) -> Array:
    if band.dtype == np.uint8 and limits == (0, 255):
        return band
    if limits.high <= limits.low:
        return np.zeros(band.shape, np.uint8)
    values: Array = band.astype(np.result_type(band.dtype, np.float32))
    # Clipped first, as no-data values near the type's end would overflow.
    values.clip(limits.low, limits.high, out=values)
    values -= limits.low
    values *= 255 / (limits.high - limits.low)
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)


def _ends(values: ValueRange) -> Limits:
    return Limits(values.low, values.high)


def _has_same_units(own: Sequence[ValueRange], usual: Sequence[ValueRange]) -> bool:
    """Tell other ground from other units. One gain and offset would explain all bands at once."""
    for mine, theirs in zip(own, usual, strict=True):
        is_within = theirs.low <= mine.median <= theirs.high
        if not is_within or mine.span > _MAX_RANGE_IN_THE_SAME_UNITS * theirs.span:
            return False
    landmarks = [
        [value for band in ranges for value in (band.low, band.median, band.level, band.high)]
        for ranges in (usual, own)
    ]
    expected, found = np.array(landmarks)
    span = np.mean([band.span for band in usual])
    shift = np.abs(found - expected).mean()
    if shift <= _MIN_SHIFT_OF_OTHER_UNITS * span:
        return True
    gain, offset = np.polyfit(expected, found, 1)
    misfit = np.abs(gain * expected + offset - found).mean()
    return bool(misfit > _MAX_MISFIT_OF_OTHER_UNITS * shift * min(gain, 1))
