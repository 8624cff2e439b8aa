"""Write labels as GeoJSON: on the map for QGIS, or else in pixels for QuPath."""

import json
import math
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import not_installed
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.image import Image

_POLYGONS_AT_ONCE = 1000
_MAX_PIXELS_TRACED_IN_MEMORY = 25_000_000

_Json = dict[str, Any]
_Outline = tuple[_Json, int, tuple[int, ...]]
"""A polygon, its label, and its plane's position."""


def draft_polygons(
    draft: Path, labels: LazyArray, image: Image | None, class_names: Mapping[int, str]
) -> None:
    """Write one polygon for each connected piece of a class, straight to a path."""
    check_can_write_polygons()
    outlines = _in_pixels(labels)
    if image and image.is_map and isinstance(image.geometry, MapGeometry):
        outlines = _on_the_map(outlines, image.geometry)
    with draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for outline in outlines:
            file.write(separator + json.dumps(_feature(outline, class_names)))
            separator = ",\n"
        file.write("\n]}\n")


def note_on_coordinates(image: Image) -> str | None:
    """Say so if a scene's polygons cannot be in longitude and latitude."""
    if not (image.is_map and isinstance(image.geometry, MapGeometry)):
        return None
    from napari_fewshot.io.maps import MapPlace

    if MapPlace(image.geometry).is_on_earth:
        return None
    return "Its polygons are in the scene's own coordinates, as it has no CRS of the Earth."


def check_can_write_polygons() -> None:
    """Raise if the library that traces polygons is missing."""
    if not find_spec("rasterio"):
        raise not_installed("rasterio", "Saving polygons")


def _feature(outline: _Outline, class_names: Mapping[int, str]) -> _Json:
    polygon, label, position = outline
    _wind(polygon)
    name = class_names.get(label, f"Class {label}")
    properties: _Json = {
        "label": label,
        "class": name,
        "objectType": "annotation",
        "classification": {"name": name},
    }
    if position:
        time = position[-2] if len(position) > 1 else 0
        polygon["plane"] = {"c": -1, "z": position[-1], "t": time}
        properties["plane"] = list(position)
    return {"type": "Feature", "geometry": polygon, "properties": properties}


def _wind(polygon: _Json) -> None:
    """Make outer rings run anticlockwise and holes clockwise, as RFC 7946 asks."""
    is_single = polygon["type"] == "Polygon"
    parts = []
    for rings in [polygon["coordinates"]] if is_single else polygon["coordinates"]:
        wound = []
        for number, ring in enumerate(rings):
            x, y = (np.array(ring) - ring[0]).T
            is_anticlockwise = x[:-1] @ y[1:] > x[1:] @ y[:-1]
            wound.append(ring if is_anticlockwise == (number == 0) else ring[::-1])
        parts.append(wound)
    polygon["coordinates"] = parts[0] if is_single else parts


def _on_the_map(outlines: Iterator[_Outline], geometry: MapGeometry) -> Iterator[_Outline]:
    """Move polygons to longitude and latitude or, without a CRS of the Earth, to the map's own."""
    from rasterio.warp import transform_geom

    from napari_fewshot.io.maps import LONGITUDE_AND_LATITUDE, MapPlace

    place = MapPlace(geometry)
    while batch := list(islice(outlines, _POLYGONS_AT_ONCE)):
        polygons = [polygon for polygon, _, _ in batch]
        for polygon in polygons:
            rings = polygon["coordinates"]
            polygon["coordinates"] = [place.to_map(np.array(ring)).tolist() for ring in rings]
        if place.is_on_earth:  # This also cuts a polygon that crosses 180 degrees.
            polygons = transform_geom(place.crs, LONGITUDE_AND_LATITUDE, polygons)
        for polygon, (_, label, position) in zip(polygons, batch, strict=True):
            yield polygon, label, position


def _in_pixels(labels: LazyArray) -> Iterator[_Outline]:
    from rasterio.features import shapes

    from napari_fewshot.io.formats.geotiff import trace_in_strips

    for position in np.ndindex(*labels.shape[:-2]):
        if math.prod(labels.shape[-2:]) > _MAX_PIXELS_TRACED_IN_MEMORY:
            polygons = trace_in_strips(labels, position)
        else:
            values = np.asarray(labels[position], np.int32)
            polygons = shapes(values, values > 0)
        for polygon, label in polygons:
            yield polygon, int(label), position
