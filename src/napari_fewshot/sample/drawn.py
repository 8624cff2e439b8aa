"""Samples for the three walk-throughs. They are drawn from random numbers, and show no real tissue or place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_SIDE, _PLANES = 320, 12
_ROWS, _COLUMNS = np.indices((_SIDE, _SIDE))

_Drawing = tuple[NDArray[Any], NDArray[Any]]
_Layers = list[tuple[Any, dict[str, Any], str]]


def nuclei_layers() -> _Layers:
    return _layers("nuclei", _nuclei, 0.4, "um")


def lesion_layers() -> _Layers:
    return _layers("lesions", _lesion, 0.05, "mm")


def field_layers() -> _Layers:
    return _layers("fields", _fields, 10, "m")


def _layers(
    name: str, draw: Callable[[np.random.Generator], _Drawing], pixel_size: float, unit: str
) -> _Layers:
    """A stack, and labels for its first plane alone."""
    images, masks = zip(
        *(draw(np.random.default_rng(seed)) for seed in range(_PLANES)), strict=True
    )
    labels = np.zeros((_PLANES, _SIDE, _SIDE), np.uint8)
    labels[0] = masks[0]
    placement = {"scale": (1, pixel_size, pixel_size), "units": (unit,) * 3}
    return [
        (np.stack(images).clip(0, 255).astype(np.uint8), {"name": name, **placement}, "image"),
        (labels, {"name": f"{name} - Labels", **placement}, "labels"),
    ]


def _noise(random: np.random.Generator, size: float) -> NDArray[Any]:
    noise = ndimage.gaussian_filter(random.normal(size=(_SIDE, _SIDE)), size, mode="wrap")
    return np.asarray((noise - noise.mean()) / noise.std())


def _nuclei(random: np.random.Generator) -> _Drawing:
    glow = np.zeros((_SIDE, _SIDE))
    for row, column in random.uniform(0, _SIDE, (45, 2)):
        height, width = random.uniform(8, 14, 2)
        inside = np.hypot((_ROWS - row) / height, (_COLUMNS - column) / width) < 1
        if (glow[inside] > 0).mean() < 0.1:
            glow[inside] = random.uniform(60, 170)
    image = ndimage.gaussian_filter(glow * (1 + 0.15 * _noise(random, 1.5)), 1.2)
    return image + 25 + 6 * _noise(random, 40) + random.uniform(3, 10) * _noise(
        random, 0.5
    ), glow > 0


def _lesion(random: np.random.Generator) -> _Drawing:
    (row, column), (height, width) = random.uniform(125, 195, 2), random.uniform(45, 100, 2)
    depth = (
        1
        - np.hypot((_ROWS - row) / height, (_COLUMNS - column) / width)
        + 0.12 * _noise(random, 14)
    )
    pigment = (
        random.uniform(0.35, 1)
        / (1 + np.exp(-depth * random.uniform(6, 25)))
        * (1 + 0.15 * _noise(random, 3))
    )
    hairs = (np.abs(_noise(random, 45) - 1) < 0.015) * random.integers(2)
    shade = (1 + 0.03 * _noise(random, 30) + 0.015 * _noise(random, 1)) * (1 - 0.5 * hairs)
    skin = np.array([228, 182, 160]) * random.uniform(0.75, 1.05)
    return skin * shade[..., None] * np.exp(-pigment[..., None] * [0.7, 1.1, 1.3]), depth > 0


def _fields(random: np.random.Generator) -> _Drawing:
    """Woods are class 1, and water class 2."""
    turn = random.uniform(0, np.pi)
    along, across = (
        _ROWS * np.cos(turn) + _COLUMNS * np.sin(turn),
        _COLUMNS * np.cos(turn) - _ROWS * np.sin(turn),
    )
    crops = np.array([(168, 150, 100), (110, 135, 75), (140, 112, 84), (150, 165, 95)])[
        random.integers(4, size=(9, 9))
    ]
    image = (
        crops[(along // 55).astype(int) % 9, (across // 38).astype(int) % 9]
        + 4 * np.sin(across * 1.5)[..., None]
    )
    woods, water = (
        _noise(random, 24) + 0.1 * _noise(random, 3) > 0.8,
        np.abs(_noise(random, 50)) < 0.14,
    )
    image[woods] = np.array([45, 78, 45]) * (1 + 0.22 * _noise(random, 1.3)[woods, None])
    image[water] = (52, 88, 104)
    return image * random.uniform(0.8, 1.15) + 3 * _noise(random, 0.6)[..., None], np.where(
        water, 2, woods
    )
