"""Write labels as GeoJSON: in longitude and latitude for QGIS, or else in pixels for QuPath."""

import json
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import not_installed
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.writing import draft_labels

_Json = dict[str, object]
_Outline = tuple[_Json, int, tuple[int, ...]]
"""A polygon, its label, and its plane's position."""


def draft_polygons(
    draft: Path, labels: LazyArray, image: Image | None, class_names: Mapping[int, str]
) -> None:
    """Write one polygon for each connected piece of a class, straight to a path."""
    check_can_write_polygons()
    is_on_map = image is not None and image.geometry is not None and image.geometry.crs is not None
    outlines = _on_the_map(labels, image) if is_on_map else _in_pixels(labels)
    with draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for outline in outlines:
            file.write(separator + json.dumps(_feature(outline, class_names)))
            separator = ",\n"
        file.write("\n]}\n")


def check_can_write_polygons() -> None:
    """Raise if the library that traces polygons is missing."""
    if not find_spec("rasterio"):
        raise not_installed("rasterio", "Saving polygons")


def _feature(outline: _Outline, class_names: Mapping[int, str]) -> _Json:
    polygon, label, position = outline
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


def _on_the_map(labels: LazyArray, image: Image | None) -> Iterator[_Outline]:
    """GDAL traces a file a few rows at a time, so a scene need not fit in memory."""
    from napari_fewshot.io.formats.geotiff import outlines_on_the_map

    with TemporaryDirectory() as folder:
        mask = Path(folder, "labels.tif")
        draft_labels(mask, labels, image)
        for polygon, label in outlines_on_the_map(mask):
            yield polygon, label, ()


def _in_pixels(labels: LazyArray) -> Iterator[_Outline]:
    from rasterio.features import shapes

    check_plane_size(*labels.shape[-2:])
    for position in np.ndindex(*labels.shape[:-2]):
        values = np.asarray(labels[position], np.int32)
        for polygon, label in shapes(values, values > 0):
            yield polygon, int(label), position
