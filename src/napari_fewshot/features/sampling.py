"""Choose the few parts of a stack or a scene that stand for all of it."""

from collections.abc import Sequence

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Box, Region
from napari_fewshot.features.value_range import Sample, measure_range

Depth = tuple[float, ...]
"""Where a plane lies on each stack axis, from 0 to 1, in the patient's order if there is one."""

_MAX_PIXELS_OF_A_SAMPLE = 2048**2
_WINDOWS_A_SIDE = 4
_WINDOW_SHAPE = (448, 448)
_THUMBNAIL_SIZE = (48, 48)
_MIN_CORRELATION = 0.5
_MAX_SHIFT_OF_THE_BACKGROUND = 0.02
_MAX_RATIO_OF_NOISE = 1.25


def depth_of(plane: Region) -> Depth:
    """Return how far a plane lies through its stack."""
    shares = (np.add(plane.position, 0.5) / plane.image.stack_shape).tolist()
    return tuple(_in_order(plane.image, shares))


def planes_at(image: Image, depths: Sequence[Depth]) -> list[Region]:
    """Return the planes that lie as far through a stack as others do through theirs."""
    count = len(image.stack_shape)
    planes = []
    for depth in depths:
        shares = ([0.5] * count + list(depth))[len(depth) :]
        # Rounded before the order is undone, so that a flipped volume gives the same plane.
        middles = (np.floor(np.multiply(shares, image.stack_shape)) + 0.5) / image.stack_shape
        position = np.multiply(_in_order(image, middles.tolist()), image.stack_shape)
        planes.append(image.plane(tuple(position.astype(int).tolist())))
    return list(dict.fromkeys(planes))


def planes_throughout(image: Image, count: int) -> list[Region]:
    """Return about `count` planes that are spread over a stack."""
    numbers = spread_evenly(image.plane_count, count)
    positions = (np.unravel_index(number, image.stack_shape) for number in numbers)
    return [image.plane(tuple(map(int, position))) for position in positions]


def parts_of(plane: Region) -> list[Region]:
    """Return a plane or, of a large one, a grid of windows."""
    if plane.box.area <= _MAX_PIXELS_OF_A_SAMPLE:
        return [plane]
    return [
        plane.with_box(Box(row, column, row + 1, column + 1)).grown_to(_WINDOW_SHAPE)
        for row in spread_evenly(plane.shape[0], _WINDOWS_A_SIDE)
        for column in spread_evenly(plane.shape[1], _WINDOWS_A_SIDE)
    ]


def next_to(region: Region) -> Region:
    """Return the same box on a neighbouring plane of a stack."""
    shape = region.image.stack_shape
    axis = max(number for number, size in enumerate(shape) if size > 1)
    position = list(region.position)
    position[axis] += 1 if position[axis] + 1 < shape[axis] else -1
    return Region(region.image, tuple(position), region.box)


def are_of_one_take(first: Sample, second: Sample) -> bool:
    """Tell whether neighbouring planes show the same thing, or have one background and noise."""
    one, other = (measure_range([sample]) for sample in (first, second))
    if min(one.span, other.span) <= 0:
        return True
    span = max(one.span, other.span)
    noises = [_noise(sample) for sample in (first, second)]
    is_as_bright = abs(one.median - other.median) <= _MAX_SHIFT_OF_THE_BACKGROUND * span
    if is_as_bright and max(noises) <= _MAX_RATIO_OF_NOISE * min(noises):
        return True
    thumbnails = [_thumbnail(first, one.low, one.high), _thumbnail(second, other.low, other.high)]
    lengths = np.linalg.norm(thumbnails, axis=1).prod()
    return bool(thumbnails[0] @ thumbnails[1] > _MIN_CORRELATION * lengths)


def spread_evenly(size: int, count: int) -> list[int]:
    """Choose about `count` of `size` places, the same ones from either end."""
    chosen = ((np.arange((count + 1) // 2) + 0.5) * size / count).astype(int)
    places: list[int] = np.union1d(chosen, size - 1 - chosen).tolist()
    return places


def _in_order(image: Image, shares: Sequence[float]) -> list[float]:
    """Count from the other end along an axis that runs backwards in the patient, or undo that."""
    return [1 - it if back else it for it, back in zip(shares, image.runs_backwards, strict=True)]


def _noise(sample: Sample) -> float:
    """Return the mean of the smaller steps between neighbours, which edges do not reach."""
    steps = np.sort(np.abs(np.diff(sample.pixels[::8].astype(float), axis=1)), axis=None)
    return float(steps[: len(steps) * 3 // 4 + 1].mean())


def _thumbnail(sample: Sample, low: float, high: float) -> Array:
    step = max(min(sample.valid.shape) // (4 * _THUMBNAIL_SIZE[0]), 1)
    grey = sample.pixels[::step, ::step].astype(np.float32).clip(low, high).mean(axis=-1)
    picture = PIL.Image.fromarray(grey).resize(_THUMBNAIL_SIZE, PIL.Image.Resampling.BOX)
    small = np.asarray(picture).ravel()
    centred: Array = small - small.mean()
    return centred
