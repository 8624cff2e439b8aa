"""Draw the samples of nuclei, lesions and fields. They show no real tissue or place."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Array
from napari_fewshot.sample import LayerData

_SIDE = 320
_PLANES = 12
_ROWS, _COLUMNS = np.indices((_SIDE, _SIDE))

# A pair is the range that a value is drawn from. Lengths are in pixels.
_NUCLEUS_ATTEMPTS = 45
_NUCLEUS_RADIUS = (8, 14)
_NUCLEUS_BRIGHTNESS = (60, 170)
_MAX_NUCLEUS_OVERLAP = 0.1
_MICROSCOPE_BLUR = 1.2
_CAMERA_OFFSET = 25
_CAMERA_NOISE = (3, 10)

_LESION_CENTRE = (125, 195)
_LESION_RADIUS = (45, 100)
_LESION_DARKNESS = (0.35, 1)
_LESION_EDGE_STEEPNESS = (6, 25)
_PIGMENT_ABSORPTION = (0.7, 1.1, 1.3)  # Of red, green and blue.
_SKIN_COLOUR = (228, 182, 160)
_SKIN_BRIGHTNESS = (0.75, 1.05)
_HAIR_WIDTH = 0.015  # In the values of the noise whose contour lines the hairs are.
_HAIR_SHADE = 0.5

_CROP_COLOURS = np.array([(168, 150, 100), (110, 135, 75), (140, 112, 84), (150, 165, 95)])
_FIELDS_A_SIDE = 9
_FIELD_LENGTH = 55
_FIELD_WIDTH = 38
_FURROW_CONTRAST = 4
_FURROW_FREQUENCY = 1.5
_WOOD_COLOUR = (45, 78, 45)
_WOOD_THRESHOLD = 0.8
_WOOD_LABEL = 1
_WATER_COLOUR = (52, 88, 104)
_RIVER_WIDTH = 0.14  # As for the hairs.
_WATER_LABEL = 2
_DAYLIGHT = (0.8, 1.15)

_Drawing = tuple[Array, Array]
"""A picture in about 0..255, and its labels."""


def nuclei_layers() -> list[LayerData]:
    """Return a stack of fluorescent nuclei, and labels for its first plane."""
    return _layers("nuclei", _draw_nuclei, pixel_size=0.4, unit="um")


def lesion_layers() -> list[LayerData]:
    """Return a stack of photos of skin lesions, and labels for the first."""
    return _layers("lesions", _draw_lesion, pixel_size=0.05, unit="mm")


def field_layers() -> list[LayerData]:
    """Return a stack of aerial views, and labels for the first: 1 for woods and 2 for water."""
    return _layers("fields", _draw_fields, pixel_size=10, unit="m")


def _layers(
    name: str, draw: Callable[[np.random.Generator], _Drawing], pixel_size: float, unit: str
) -> list[LayerData]:
    drawings = [draw(np.random.default_rng(seed)) for seed in range(_PLANES)]
    pictures, masks = zip(*drawings, strict=True)
    stack = np.stack(pictures).clip(0, 255).astype(np.uint8)
    labels = np.zeros((_PLANES, _SIDE, _SIDE), np.uint8)
    labels[0] = masks[0]
    placement = {"scale": (1, pixel_size, pixel_size), "units": (unit,) * 3}
    return [
        (stack, {"name": name, **placement}, "image"),
        (labels, {"name": f"{name} - Labels", **placement}, "labels"),
    ]


def _noise(random: np.random.Generator, *, sigma: float, strength: float = 1) -> Array:
    """Return smooth noise with a mean of 0 and a standard deviation of `strength`."""
    noise = ndimage.gaussian_filter(random.normal(size=(_SIDE, _SIDE)), sigma, mode="wrap")
    standardised: Array = (noise - noise.mean()) / noise.std()
    return strength * standardised


def _ellipse_distance(centre: Array, radii: Array) -> Array:
    """Return each pixel's distance from an ellipse's centre, which is 1 on its outline."""
    distance: Array = np.hypot((_ROWS - centre[0]) / radii[0], (_COLUMNS - centre[1]) / radii[1])
    return distance


def _draw_nuclei(random: np.random.Generator) -> _Drawing:
    brightness = np.zeros((_SIDE, _SIDE))
    for centre in random.uniform(0, _SIDE, (_NUCLEUS_ATTEMPTS, 2)):
        inside = _ellipse_distance(centre, random.uniform(*_NUCLEUS_RADIUS, size=2)) < 1
        if (brightness[inside] > 0).mean() < _MAX_NUCLEUS_OVERLAP:
            brightness[inside] = random.uniform(*_NUCLEUS_BRIGHTNESS)
    chromatin = 1 + _noise(random, sigma=1.5, strength=0.15)
    signal = ndimage.gaussian_filter(brightness * chromatin, _MICROSCOPE_BLUR)
    haze = _noise(random, sigma=40, strength=6)
    grain = _noise(random, sigma=0.5, strength=random.uniform(*_CAMERA_NOISE))
    return signal + _CAMERA_OFFSET + haze + grain, brightness > 0


def _draw_lesion(random: np.random.Generator) -> _Drawing:
    centre = random.uniform(*_LESION_CENTRE, size=2)
    radii = random.uniform(*_LESION_RADIUS, size=2)
    ragged_edge = _noise(random, sigma=14, strength=0.12)
    depth = 1 - _ellipse_distance(centre, radii) + ragged_edge  # Positive inside the lesion.

    darkness = random.uniform(*_LESION_DARKNESS)
    steepness = random.uniform(*_LESION_EDGE_STEEPNESS)
    mottling = 1 + _noise(random, sigma=3, strength=0.15)
    pigment = darkness / (1 + np.exp(-depth * steepness)) * mottling

    is_hair = np.abs(_noise(random, sigma=45) - 1) < _HAIR_WIDTH
    has_hairs = random.integers(2) == 1
    lighting = 1 + _noise(random, sigma=30, strength=0.03)
    shade = lighting + _noise(random, sigma=1, strength=0.015)
    if has_hairs:
        shade[is_hair] *= _HAIR_SHADE
    skin = np.array(_SKIN_COLOUR) * random.uniform(*_SKIN_BRIGHTNESS)
    transmission = np.exp(-pigment[..., None] * _PIGMENT_ABSORPTION)
    return skin * shade[..., None] * transmission, depth > 0


def _draw_fields(random: np.random.Generator) -> _Drawing:
    angle = random.uniform(0, np.pi)
    along = _ROWS * np.cos(angle) + _COLUMNS * np.sin(angle)
    across = _COLUMNS * np.cos(angle) - _ROWS * np.sin(angle)
    crops = random.integers(len(_CROP_COLOURS), size=(_FIELDS_A_SIDE, _FIELDS_A_SIDE))
    field_rows = (along // _FIELD_LENGTH).astype(int) % _FIELDS_A_SIDE
    field_columns = (across // _FIELD_WIDTH).astype(int) % _FIELDS_A_SIDE
    furrows = _FURROW_CONTRAST * np.sin(across * _FURROW_FREQUENCY)
    picture = _CROP_COLOURS[crops[field_rows, field_columns]] + furrows[..., None]

    tree_cover = _noise(random, sigma=24) + _noise(random, sigma=3, strength=0.1)
    is_wood = tree_cover > _WOOD_THRESHOLD
    is_water = np.abs(_noise(random, sigma=50)) < _RIVER_WIDTH
    canopy = 1 + _noise(random, sigma=1.3, strength=0.22)
    picture[is_wood] = canopy[is_wood, None] * _WOOD_COLOUR
    picture[is_water] = _WATER_COLOUR

    picture *= random.uniform(*_DAYLIGHT)
    picture += _noise(random, sigma=0.6, strength=3)[..., None]
    return picture, np.select([is_water, is_wood], [_WATER_LABEL, _WOOD_LABEL])
