"""Draw a scan of a belly, for the walk-through on volumes. It shows no real person."""

import numpy as np
from scipy import ndimage

from napari_fewshot.core.arrays import Array
from napari_fewshot.sample import LayerData

SPACING_IN_MM = (5.0, 1.5, 1.5)
_SHAPE = (24, 160, 192)
_LABELLED_PLANE = 8

_BODY_BRIGHTNESS = 70
_GRAIN = 4
_BLUR = (0.3, 0.8, 0.8)

# Centres and radii as (z, y, x) in mm, and the brightness.
_BODY = ((60, 120, 144), (10_000, 105, 135))
_ORGAN = ((40, 130, 205), (33, 48, 34), 165)
_OTHERS = [
    ((35, 105, 85), (60, 62, 55), 115),
    ((100, 150, 85), (22, 30, 25), 165),  # As bright as the organ, but apart from it.
    ((60, 185, 144), (10_000, 17, 17), 235),
]


def scan_layers() -> list[LayerData]:
    """Return a volume, and labels for one organ on one of its planes."""
    random = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(random.normal(size=_SHAPE), (1, 3, 3))
    tissue = _BODY_BRIGHTNESS + 12 * texture / texture.std()
    volume = np.where(_ellipsoid(*_BODY), tissue, 10)
    for centre, radii, brightness in (*_OTHERS, _ORGAN):
        volume[_ellipsoid(centre, radii)] = brightness
    volume = ndimage.gaussian_filter(volume, _BLUR) + random.normal(0, _GRAIN, _SHAPE)

    labels = np.zeros(_SHAPE, np.uint8)
    labels[_LABELLED_PLANE] = _ellipsoid(*_ORGAN[:2])[_LABELLED_PLANE]
    placement = {"scale": SPACING_IN_MM, "units": ("mm",) * 3}
    return [
        (volume.clip(0, 255).astype(np.uint8), {"name": "scan", **placement}, "image"),
        (labels, {"name": "scan - Labels", **placement}, "labels"),
    ]


def _ellipsoid(centre: tuple[int, ...], radii: tuple[int, ...]) -> Array:
    places = np.moveaxis(np.indices(_SHAPE), 0, -1) * SPACING_IN_MM
    inside: Array = np.square((places - centre) / radii).sum(axis=-1) < 1
    return inside
