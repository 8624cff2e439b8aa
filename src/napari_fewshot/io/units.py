"""Convert spacings to metres and seconds as they are read, and to a handy unit to show them."""

import math

from napari_fewshot.core.image import Axis, AxisName, PixelSize

_HANDY_UNITS = (("micrometer", 1e-6, 2e-5), ("millimeter", 1e-3, 1e-2), ("meter", 1.0, math.inf))
"""Each unit, its length, and the pixel size up to which it is used, in metres."""
_VOLUME_UNITS = {
    "micrometer": ("\N{MICRO SIGN}m\N{SUPERSCRIPT THREE}", 1e-18),
    "millimeter": ("mL", 1e-6),
    "meter": ("m\N{SUPERSCRIPT THREE}", 1.0),
}
"""For each unit of length, the unit of volume and its size in cubic metres."""
VOXELS = "voxels"


def axis_with_spacing(name: AxisName, step: float | None, unit: object) -> Axis:
    """Make an axis from a step in any unit. One that is no length or time leaves it unknown."""
    spacing = in_unit(step, unit, "second" if name == "t" else "meter")
    return Axis(name, None if name == "c" else spacing)


def in_unit(amount: float | None, unit: object, wanted: str) -> float | None:
    """Convert a positive amount, or return None if `unit` does not convert to `wanted`."""
    # ImageJ writes the micro sign as an escape. Inches are a scanner's or a screen's.
    name = str(unit).replace(r"\u00B5", "u").replace(r"\u00b5", "u")
    if not amount or not math.isfinite(amount) or not unit or name in ("pixel", "inch"):
        return None
    import pint  # It takes a quarter of a second, which files without units are spared.

    # A symbol's case matters, as in Mm and mm, but a word's does not.
    name = name.lower() if len(name) > 2 else name
    try:
        units = pint.get_application_registry()  # type: ignore[no-untyped-call]
        return abs(float(units.Quantity(amount, units.Unit(name)).m_as(wanted)))
    except Exception:  # pint's parser raises many kinds of error on free text.
        return None


def handy_unit(pixel_size: PixelSize | None) -> tuple[str, float]:
    """Return the unit in which to show an image's lengths, and its length in metres."""
    if pixel_size is None:
        return "pixel", 1.0
    return next((unit, length) for unit, length, limit in _HANDY_UNITS if pixel_size[0] < limit)


def pixel_area(pixel_size: PixelSize | None) -> tuple[float, str]:
    """Return the area of one pixel, and its unit."""
    unit, length = handy_unit(pixel_size)
    height, width = pixel_size or (1, 1)
    return (height / length) * (width / length), f"{unit}\N{SUPERSCRIPT TWO}"


def voxel_volume(depth: float | None, pixel_size: PixelSize | None) -> tuple[float, str]:
    """Return the volume of one voxel, and its unit. Without all three sides, it is 1 voxel."""
    if depth is None or pixel_size is None:
        return 1.0, VOXELS
    unit, cubic_metres = _VOLUME_UNITS[handy_unit(pixel_size)[0]]
    return depth * math.prod(pixel_size) / cubic_metres, unit


def format_volume(volume: float, unit: str) -> str:
    """Write a volume for reading: in whole units, or to three digits if it is small."""
    number = f"{volume:,.0f}" if volume >= 100 else f"{volume:.3g}"
    return f"{number} {unit}"
