"""Pixel sizes, which are held in metres."""

import math
from collections.abc import Sequence
from typing import Any

_METRES = {
    **dict.fromkeys(("nm", "nanometer"), 1e-9),
    **dict.fromkeys(
        ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", r"\u00b5m", "micron", "microns"),
        1e-6,
    ),
    "micrometer": 1e-6,
    **dict.fromkeys(("mm", "millimeter"), 1e-3),
    **dict.fromkeys(("cm", "centimeter"), 1e-2),
    **dict.fromkeys(("m", "meter"), 1.0),
    **dict.fromkeys(("km", "kilometer"), 1e3),
}


def in_metres(lengths: Any, units: Sequence[Any]) -> tuple[float, float] | None:
    """None unless both are real lengths. Inches are left out: they are a scanner's or a screen's, not the object's."""
    sizes = [
        abs(float(length or 0)) * _METRES.get(str(unit).lower(), 0)
        for length, unit in zip(lengths, units, strict=False)
    ]
    return (
        (sizes[0], sizes[1])
        if len(sizes) == 2 and all(0 < size < math.inf for size in sizes)
        else None
    )


def in_handy_unit(pixel_size: tuple[float, float] | None) -> tuple[tuple[float, float], str]:
    if pixel_size is None:
        return (1.0, 1.0), "pixel"
    unit = (
        "micrometer" if pixel_size[0] < 2e-5 else "millimeter" if pixel_size[0] < 1e-2 else "meter"
    )
    return (pixel_size[0] / _METRES[unit], pixel_size[1] / _METRES[unit]), unit


def area_of_a_pixel(pixel_size: tuple[float, float] | None) -> tuple[float, str]:
    (height, width), unit = in_handy_unit(pixel_size)
    return height * width, f"{unit}\N{SUPERSCRIPT TWO}"
