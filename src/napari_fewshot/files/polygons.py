"""Labels as GeoJSON polygons: in longitude and latitude for QGIS, or else in pixels, as QuPath reads them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_fewshot.errors import FewshotError
from napari_fewshot.images.axes import check_plane_size


def save_polygons(path: Path, labels: Any, georeferenced: Path | None, names: Mapping[int, str]) -> None:
    """`georeferenced` is the GeoTIFF that holds these labels, if there is one."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (geometry, value, plane) in enumerate(_outlines(labels, georeferenced)):
            properties = {"label": value, "objectType": "annotation"}
            properties["classification"] = {"name": names.get(value, f"Class {value}")}
            if len(labels.shape) > 2:
                geometry["plane"], properties["plane"] = {"c": -1, "z": plane[-1], "t": (0, *plane)[-2]}, list(plane)
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("," if number else "") + "\n" + json.dumps(feature))
        file.write("\n]}\n")


def check_can_save_polygons() -> None:
    try:
        import rasterio  # noqa: F401
    except ModuleNotFoundError:
        raise FewshotError("Polygons need rasterio, which the extra 'geo' installs.") from None


def _outlines(labels: Any, georeferenced: Path | None) -> Iterator[tuple[dict[str, Any], Any, tuple[int, ...]]]:
    import rasterio
    from rasterio.features import shapes
    from rasterio.warp import transform_geom

    if georeferenced:
        with rasterio.Env(GDAL_CACHEMAX=64 * 2**20), rasterio.open(georeferenced) as file:
            for geometry, value in shapes(rasterio.band(file, 1)):
                if value not in (0, file.nodata):
                    yield transform_geom(file.crs, "EPSG:4326", geometry), int(value), ()
        return
    check_plane_size(*labels.shape[-2:])
    for plane in np.ndindex(*labels.shape[:-2]):
        values = np.asarray(labels[plane], np.int32)
        for geometry, value in shapes(values, values > 0):
            yield geometry, int(value), plane
