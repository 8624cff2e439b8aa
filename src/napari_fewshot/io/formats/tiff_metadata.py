"""The axes and spacings of plain, ImageJ and OME-TIFF files, and the tags that repeat them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tifffile

from napari_fewshot.core.geometry import Geometry
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.io.units import axis_with_spacing, handy_unit
from napari_fewshot.io.writing import SOFTWARE

_AXIS_NAMES: dict[str, AxisName] = {"T": "t", "Z": "z", "Y": "y", "X": "x"}
_IMAGEJ_GEOMETRY = ("unit", "yunit", "zunit", "spacing", "finterval", "tunit")
_IMAGEJ_UNITS = {"micrometer": "um", "millimeter": "mm", "meter": "m"}
_IMAGEJ_AXES = ("YX", "ZYX", "TYX", "TZYX")
_MAX_SLIDE_PIXEL = 3  # Micrometres.

_Steps = dict[str, tuple[float | None, str | None]]
"""For each of tifffile's axis letters, the step along it and its unit."""


@dataclass(frozen=True, kw_only=True)
class TiffGeometry(Geometry):
    """What a TIFF's mask repeats of it, as options for tifffile's writer."""

    options: Mapping[str, Any]
    is_ome: bool = False
    is_imagej: bool = False
    has_series: bool = False
    """Whether the first stack axis counts images of their own, such as stage positions."""


def read_geometry(file: tifffile.TiffFile, letters: str) -> tuple[TiffGeometry, list[Axis]]:
    """Return the geometry and the label axes. A plain TIFF's dots per inch are no pixel size."""
    page = file.pages.first
    options: dict[str, Any] = {}
    if "XResolution" in page.tags and min(page.resolution) > 0:
        options = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    metadata: dict[str, Any] = {}
    steps: _Steps = {}
    is_ome = bool(file.is_ome and file.ome_metadata)
    if is_ome:
        metadata, steps = _ome_spacing(str(file.ome_metadata))
    elif file.imagej_metadata:
        metadata, steps = _imagej_spacing(file.imagej_metadata, options.get("resolution"))
    elif page.software == SOFTWARE and file.shaped_metadata:
        # Labels that ImageJ's format cannot hold have the same keys in tifffile's own header.
        metadata, steps = _imagej_spacing(file.shaped_metadata[0], options.get("resolution"))
    elif size := _slide_pixel_size(file):
        steps = {"Y": (size, "um"), "X": (size, "um")}
        options = {"resolution": (1 / size, 1 / size), "resolutionunit": tifffile.RESUNIT.NONE}
        metadata = {"unit": "um"}
    has_usual_axes = set(letters) <= set(_AXIS_NAMES)
    geometry = TiffGeometry(
        options=options | {"metadata": metadata | {"axes": letters}},
        is_ome=is_ome and has_usual_axes,
        is_imagej=not is_ome and bool(file.imagej_metadata or steps) and has_usual_axes,
    )
    names = [_AXIS_NAMES.get(letter, "q") for letter in letters]
    axes = [
        axis_with_spacing(name, *steps.get(letter, (None, None)))
        for name, letter in zip(names, letters, strict=True)
    ]
    return geometry, axes


def geometry_for(image: Image | None) -> TiffGeometry:
    """Return a TIFF's own geometry, or else one that gives ImageJ any image's spacing."""
    if image is None:
        return TiffGeometry(options={})
    if isinstance(image.geometry, TiffGeometry):
        return image.geometry
    letters = "".join(axis.name for axis in image.label_axes).upper()
    imagej_letters = letters.replace("Q", "Z")
    is_imagej = imagej_letters in _IMAGEJ_AXES
    spacings = dict(image.label_axes)
    metadata: dict[str, Any] = {"axes": imagej_letters if is_imagej else letters}
    options: dict[str, Any] = {"metadata": metadata}
    if interval := spacings.get("t"):
        metadata["finterval"] = interval
    if image.pixel_size:
        unit, length = handy_unit(image.pixel_size)
        metadata["unit"] = _IMAGEJ_UNITS[unit]
        options["resolution"] = (length / image.pixel_size[1], length / image.pixel_size[0])
        options["resolutionunit"] = tifffile.RESUNIT.NONE
        if depth := spacings.get("z"):
            metadata["spacing"] = depth / length
    return TiffGeometry(options=options, is_imagej=is_imagej)


def _slide_pixel_size(file: tifffile.TiffFile) -> float | None:
    """Return a slide's pixel size in micrometres. No printer has a scanner's resolution."""
    page = file.pages.first
    if file.is_svs:
        found = re.search(r"\|MPP = ([\d.,]+)", page.description)
        return float(found[1].replace(",", ".")) if found else None
    has_unit = page.resolutionunit in (tifffile.RESUNIT.CENTIMETER, tifffile.RESUNIT.INCH)
    if has_unit and "XResolution" in page.tags and (page.is_tiled or file.is_ndpi):
        per_micrometre = page.get_resolution(tifffile.RESUNIT.MICROMETER)[0]
        return 1 / per_micrometre if per_micrometre > 1 / _MAX_SLIDE_PIXEL else None
    return None


def _ome_spacing(xml: str) -> tuple[dict[str, Any], _Steps]:
    images = tifffile.xml2dict(xml)["OME"].get("Image", {})
    pixels = (images[0] if isinstance(images, list) else images).get("Pixels", {})
    sizes = {
        name: value
        for name, value in pixels.items()
        if name.startswith(("PhysicalSize", "TimeIncrement"))
    }
    steps: _Steps = {"T": (sizes.get("TimeIncrement"), sizes.get("TimeIncrementUnit", "s"))}
    for letter in "ZYX":
        name = f"PhysicalSize{letter}"
        steps[letter] = (sizes.get(name), sizes.get(f"{name}Unit", "um"))
    return sizes, steps


def _imagej_spacing(
    metadata: Mapping[str, Any], resolution: tuple[float, float] | None
) -> tuple[dict[str, Any], _Steps]:
    sizes = {name: metadata[name] for name in _IMAGEJ_GEOMETRY if name in metadata}
    unit = sizes.get("unit")
    steps: _Steps = {
        "T": (sizes.get("finterval"), sizes.get("tunit", "s")),
        # ImageJ leaves out a spacing of 1.
        "Z": (sizes.get("spacing", 1.0), sizes.get("zunit", unit)),
    }
    if resolution:
        steps["Y"] = (1 / resolution[1], sizes.get("yunit", unit))
        steps["X"] = (1 / resolution[0], unit)
    return sizes, steps
