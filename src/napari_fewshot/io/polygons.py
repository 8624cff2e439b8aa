"""Labels as GeoJSON polygons: in longitude and latitude for QGIS, or else in pixels, as QuPath reads them."""

import json
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from napari_fewshot.core.errors import not_installed
from napari_fewshot.images.axes import check_plane_size
from napari_fewshot.io.image_file import ImageFile


def save_polygons(
    path: Path,
    labels: Any,
    image: ImageFile | None,
    names: Mapping[int, str],
    result: Path | None = None,
) -> None:
    """`result` holds these labels as `image` writes them, if the caller has such a file."""
    check_can_save_polygons()
    with TemporaryDirectory() as folder, path.open("w", encoding="utf-8") as file:
        if image is None or not image.is_georeferenced:
            result = None
        elif result is None:
            image.write_result(result := Path(folder, "labels.tif"), labels)
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (geometry, value, plane) in enumerate(_outlines(labels, result)):
            name = names.get(value, f"Class {value}")
            properties = {
                "label": value,
                "class": name,
                "objectType": "annotation",
                "classification": {"name": name},
            }
            if len(labels.shape) > 2:
                geometry["plane"], properties["plane"] = (
                    {"c": -1, "z": plane[-1], "t": (0, *plane)[-2]},
                    list(plane),
                )
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("," if number else "") + "\n" + json.dumps(feature))
        file.write("\n]}\n")


def check_can_save_polygons() -> None:
    if not find_spec("rasterio"):
        raise not_installed("rasterio", "Saving polygons")


def _outlines(
    labels: Any, georeferenced: Path | None
) -> Iterator[tuple[dict[str, Any], Any, tuple[int, ...]]]:
    from rasterio.features import shapes

    from napari_fewshot.io.formats.geotiff import outlines_on_the_map

    if georeferenced:
        yield from ((geometry, value, ()) for geometry, value in outlines_on_the_map(georeferenced))
        return
    check_plane_size(*labels.shape[-2:])
    for plane in np.ndindex(*labels.shape[:-2]):
        values = np.asarray(labels[plane], np.int32)
        for geometry, value in shapes(values, values > 0):
            yield geometry, int(value), plane
