"""Learn from the references how to show images: their channels, their padding and their window."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_fewshot.core.arrays import Array, has_data
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import classes_in
from napari_fewshot.core.orientation import upright_turn
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Region
from napari_fewshot.features.contrast import (
    Contrast,
    Limits,
    channel_of,
    in_units_of,
    is_hounsfield,
)
from napari_fewshot.features.padding import find_padding
from napari_fewshot.features.sampling import depth_of, parts_of, spread_evenly
from napari_fewshot.features.value_range import Sample, ValueRange, measure_range
from napari_fewshot.features.view import View, shares_contrast
from napari_fewshot.io.alpha import is_alpha
from napari_fewshot.methods.settings import Settings

_ALPHA_SAMPLE = (512, 512)
_MAX_RATIO_OF_COLOURS = 8
_MIN_LEVELS_OF_A_DIM_CHANNEL = 40
_MAX_BACKGROUND_IN_PADDING = 0.9
_MAX_SHARE_IN_PADDING = 0.5
_MARGIN_IN_OBJECT_RANGES = 2
_RING_WIDTH = 5
_MIN_WINDOW = 1 / 16
_MIN_NARROWING = 1.5
_MAX_PLANES = 8
_MIN_SHARE_OF_GIVEN_LIMITS = 0.01


def channel_count(image: Image) -> int:
    """Count an image's channels, but for a fourth that looks like transparency."""
    if image.channels != 4:
        return image.channels
    sample = next(image.planes()).middle(_ALPHA_SAMPLE).read()
    return 3 if is_alpha(sample[..., 3], is_declared=False) else 4


def check_band_names(image: Image, expected: Sequence[str]) -> None:
    """Raise if a scene's files name other bands than the references' do."""
    if image.band_names and expected and image.band_names != tuple(expected):
        raise FewshotError(
            f"A scene has the bands {', '.join(image.band_names)}, "
            f"but the references have {', '.join(expected)}."
        )


def calibrate(references: Sequence[Reference], settings: Settings, channels: int) -> View:
    """Decide how the references, and all that is compared with them, are shown.

    `channels` is their number without alpha. A correction changes nothing unless it shows a new
    class, so that the features of the images stay valid.
    """
    references = _first_lessons(references)
    turns = (upright_turn(reference.region.image.plane_directions) for reference in references)
    view = View(
        channels=settings.channels,
        ignores_alpha=channels < 4,
        usual_turn=next((turn for turn in turns if turn is not None), None),
    )
    view = replace(view, has_flat_background=_have_flat_background(references, view))
    by_image: dict[Image, list[Region]] = {}
    for reference in references:
        by_image.setdefault(reference.region.image, []).append(reference.region)
    samples = {image: _samples(regions, view) for image, regions in by_image.items()}
    count = max(parts[0].pixels.shape[-1] for parts in samples.values())
    samples = {
        image: parts for image, parts in samples.items() if parts[0].pixels.shape[-1] == count
    }
    is_one_band = count == 1 or all(_are_colours(*pair) for pair in samples.items())
    ranges = {image: _ranges(parts, is_one_band) for image, parts in samples.items()}
    by_span = sorted(ranges, key=lambda image: sum(band.span for band in ranges[image]))
    typical = by_span[len(ranges) // 2]
    planes = dict.fromkeys(region.plane for region in by_image[typical])
    contrast = Contrast(
        ranges[typical],
        is_of_a_map=all(image.is_map for image in ranges),
        depths=tuple(map(depth_of, planes)) if typical.plane_count > 1 else (),
    )

    if isinstance(settings.contrast, tuple):
        window = _given_limits(settings.contrast, count)
        _check_shows_something(window, contrast.usual)
        contrast = replace(contrast, rule="fixed", window=window)
    elif settings.contrast == "plane":
        contrast = replace(contrast, rule="plane")
    elif count == 1:
        contrast = replace(contrast, window=_window(references, view, ranges, contrast.usual[0]))
    return replace(view, contrast=contrast)


def _first_lessons(references: Sequence[Reference]) -> list[Reference]:
    """Keep the user's own references with an object, and corrections that show a class first."""
    kept = []
    shown: set[int] = set()
    for reference in references:
        is_own = not reference.is_correction
        classes = set(classes_in([reference.labels[::2, ::2]])) or set(
            classes_in([reference.labels])
        )
        if classes and (is_own or not classes <= shown):
            kept.append(reference)
            shown |= classes
    if len(kept) > _MAX_PLANES:
        kept = [kept[number] for number in spread_evenly(len(kept), _MAX_PLANES)]
    return kept or list(references)


def _samples(regions: Sequence[Region], view: View) -> list[Sample]:
    """Read what a target like this image would be measured on."""
    raise_if_cancelled()
    first = regions[0]
    if not shares_contrast(first.image, is_tiled=not first.is_whole_plane):
        return [view.sample(first)[0]]
    planes = dict.fromkeys(region.image.plane(region.position) for region in regions)
    return [view.sample(part)[0] for plane in planes for part in parts_of(plane)]


def _have_flat_background(references: Sequence[Reference], view: View) -> bool:
    """Tell by the labels that what looks like padding is the background, or even a class."""
    for reference in references:
        padding = find_padding(np.asarray(view.pixels(reference.region)))
        if padding is None:
            continue
        labels = reference.labels
        if any(
            padding.mask[labels == it].mean() > _MAX_SHARE_IN_PADDING for it in classes_in([labels])
        ):
            return True
        in_background = padding.mask[reference.known & (labels == 0)]
        if in_background.size and in_background.mean() > _MAX_BACKGROUND_IN_PADDING:
            return True
        if not padding.is_certain and padding.mask.mean() > _MAX_SHARE_IN_PADDING:
            return True
    return False


def _are_colours(image: Image, samples: Sequence[Sample]) -> bool:
    """Tell RGB from three stains in an array, one of which a shared window would leave black."""
    is_rgba = image.channels == 4 and samples[0].pixels.shape[-1] == 3
    if not (image.is_rgb or is_rgba) or samples[0].pixels.shape[-1] != 3:
        return False
    thinned = [Sample(pixels[::4, ::4], valid[::4, ::4]) for pixels, valid in samples]
    spans = [measure_range(channel_of(thinned, number)).span for number in range(3)]
    if max(spans) <= _MAX_RATIO_OF_COLOURS * min(spans):
        return True
    dimmest = np.concatenate([it.pixels[..., np.argmin(spans)].ravel() for it in thinned])
    return len(np.unique(dimmest)) < _MIN_LEVELS_OF_A_DIM_CHANNEL


def _ranges(samples: Sequence[Sample], is_one_band: bool) -> tuple[ValueRange, ...]:
    if is_one_band:
        return (measure_range(samples),)
    count = samples[0].pixels.shape[-1]
    return tuple(measure_range(channel_of(samples, number)) for number in range(count))


def _given_limits(values: Sequence[float], channels: int) -> tuple[Limits, ...]:
    limits = tuple(Limits(*pair) for pair in zip(values[::2], values[1::2], strict=True))
    if len(limits) not in (1, channels):
        raise FewshotError(
            f"Option 'contrast' has {len(limits)} pairs of limits, for {channels} channels."
        )
    return limits


def _check_shows_something(window: Sequence[Limits], usual: Sequence[ValueRange]) -> None:
    """Limits that were meant for other images would leave these black or white."""
    low = min(band.low for band in usual)
    high = max(band.high for band in usual)
    shares = [(min(it.high, high) - max(it.low, low)) / (it.high - it.low) for it in window]
    if max(shares) < _MIN_SHARE_OF_GIVEN_LIMITS:
        raise FewshotError(
            f"With 'contrast' at {window[0].low:g} to {window[0].high:g}, the references show "
            f"nothing: their values are {low:g} to {high:g}. Set it to auto."
        )


def _window(
    references: Sequence[Reference],
    view: View,
    ranges: dict[Image, tuple[ValueRange, ...]],
    usual: ValueRange,
) -> tuple[Limits] | None:
    """Fit the window of a stack or a CT to the labelled structure, if it is far from the range."""
    is_measured = is_hounsfield([usual]) or all(image.plane_count > 1 for image in ranges)
    if not is_measured:
        return None
    from scipy.ndimage import maximum_filter

    inside: dict[int, list[Array]] = {}
    around = []
    for reference in references:
        pixels = view.pixels(reference.region)[..., 0]
        valid = has_data(pixels)
        (own,) = ranges[reference.region.image]
        is_object = reference.labels > 0
        ring = maximum_filter(is_object, 2 * _RING_WIDTH + 1) & ~is_object & valid
        values = in_units_of(usual, own, np.asarray(pixels, float))
        around.append(values[ring])
        for label in classes_in([reference.labels]):
            inside.setdefault(label, []).append(values[(reference.labels == label) & valid])
    ends = [
        np.percentile(values, [2, 98])
        for parts in inside.values()
        if (values := np.concatenate(parts)).size
    ]
    if not ends:
        return None
    darkest = float(np.min(ends))
    brightest = float(np.max(ends))
    margin = max(_MARGIN_IN_OBJECT_RANGES * (brightest - darkest), _MIN_WINDOW * usual.span / 2)
    # An object's outline must show too, or a dimmer one would vanish in the background.
    ring_values = np.concatenate(around)
    ring_ends = np.percentile(ring_values, [25, 75]) if ring_values.size else (darkest, brightest)
    low = max(min(darkest - margin, ring_ends[0]), min(usual.low, darkest))
    high = min(max(brightest + margin, ring_ends[1]), max(usual.high, brightest))
    is_unlike = not usual.span / _MIN_NARROWING < high - low < usual.span * _MIN_NARROWING
    return (Limits(float(low), float(high)),) if is_unlike and high > low else None
