"""Read the polygons that labelme, QuPath, QGIS and ImageJ save. Points and lines are left out."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError

OUTLINE_SUFFIXES = (".json", ".geojson", ".gpkg", ".shp", ".roi", ".zip")

_Json = Mapping[str, Any]
_POINTS_OF_AN_ELLIPSE = 90
_GIS_MARKS = (b"SQLite format 3", b"\x00\x00\x27\x0a")


class Outline(NamedTuple):
    """One polygon, in its file's coordinates."""

    rings: list[Array]
    """Each is (points, 2), as (x, y). A pixel is inside if an odd number of them hold it."""
    fields: _Json
    """Its attributes, one of which may name its class."""
    position: Mapping[str, int] = {}
    """Where its plane lies on "t" and "z", or as "number" on a stack's one axis. From 0."""


class Outlines(NamedTuple):
    """The polygons of one file."""

    outlines: list[Outline]
    crs: str | None = None
    is_in_pixels: bool = False
    """True where the format has no other coordinates."""
    shape: tuple[int, int] | None = None
    """That of the image on which they were drawn, if the file says."""


def read_outlines(path: Path) -> Outlines:
    """Read any of the formats in `OUTLINE_SUFFIXES`."""
    suffix = path.suffix.lower()
    if suffix in (".roi", ".zip"):
        return _read_imagej(path)
    if suffix in (".gpkg", ".shp"):
        return _read_gis(path)
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and "shapes" in content:
        return _read_labelme(content)
    if isinstance(content, list):  # QuPath's plain list.
        content = {"features": content}
    elif "geometry" in content:
        content = {"features": [content]}
    if "features" not in content:
        raise FewshotError("it is neither labelme's JSON nor GeoJSON.")
    crs = (content.get("crs") or {}).get("properties", {}).get("name")
    return _from_features(content["features"], crs)


def _from_features(features: Sequence[_Json], crs: str | None) -> Outlines:
    outlines = []
    for feature in features:
        geometry = feature.get("geometry") or {}
        fields = dict(feature.get("properties") or {})
        if isinstance(classification := fields.get("classification"), dict):
            names = classification.get("names") or [classification.get("name")]
            fields["classification"] = ": ".join(map(str, filter(None, names)))
        position = {axis: int(at) for axis, at in geometry.get("plane", {}).items() if axis != "c"}
        outlines += [Outline(rings, fields, position) for rings in _polygons_of(geometry)]
    return Outlines(outlines, crs)


def _polygons_of(geometry: _Json) -> Iterator[list[Array]]:
    kind = geometry.get("type")
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons_of(part)
    elif kind in ("Polygon", "MultiPolygon"):
        coordinates = geometry["coordinates"]
        for polygon in filter(None, [coordinates] if kind == "Polygon" else coordinates):
            yield [np.array(ring, float)[:, :2] for ring in polygon]


def _read_gis(path: Path) -> Outlines:
    import pyogrio
    import shapely

    # GDAL would follow a disguised virtual file to any other file or address.
    with path.open("rb") as file:
        if not file.read(16).startswith(_GIS_MARKS):
            raise FewshotError("it is neither a GeoPackage nor a shapefile.")
    layers = [name for name, kind in pyogrio.list_layers(path) if kind and "Point" not in kind]
    if len(layers) != 1:
        raise FewshotError(f"it has {len(layers)} layers of shapes. Export the one that you mean.")
    about, _, shapes, columns = pyogrio.raw.read(path, layer=layers[0], force_2d=True)
    features = [
        {
            "geometry": shapely.from_wkb(shape).__geo_interface__ if shape else None,
            "properties": dict(zip(about["fields"], values, strict=True)),
        }
        for shape, *values in zip(shapes, *(column.tolist() for column in columns), strict=True)
    ]
    return _from_features(features, about["crs"])


def _read_labelme(content: _Json) -> Outlines:
    outlines = []
    for shape in content["shapes"]:
        # labelme's own masks take a whole number for a pixel's centre.
        points = np.array(shape["points"], float) + 0.5
        kind = shape.get("shape_type") or "polygon"
        if kind == "circle":
            radius = np.linalg.norm(points[1] - points[0])
            polygons = [[_ellipse(points[0] - radius, points[0] + radius)]]
        elif kind == "rectangle":
            polygons = [[_rectangle(points.min(axis=0) - 0.5, points.max(axis=0) + 0.5)]]
        elif kind == "mask":
            polygons = _traced(shape["mask"], np.floor(points[0] - 0.5))
        else:
            polygons = [[points]] if kind in ("polygon", "oriented_rectangle") else []
        outlines += [Outline(rings, {"class": shape["label"]}) for rings in polygons]
    size = (content.get("imageHeight"), content.get("imageWidth"))
    shape = (int(size[0]), int(size[1])) if size[0] and size[1] else None
    return Outlines(outlines, is_in_pixels=True, shape=shape)


def _traced(png: str, corner: Array) -> list[list[Array]]:
    from rasterio.features import shapes

    mask = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(png)))) > 0
    polygons = (polygon for polygon, _ in shapes(mask.astype(np.uint8), mask))
    return [[np.array(ring) + corner for ring in polygon["coordinates"]] for polygon in polygons]


def _read_imagej(path: Path) -> Outlines:
    from roifile import ROI_TYPE, roiread

    areas = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    read = roiread(path)
    rois = read if isinstance(read, list) else [read]
    names = [roi.name.rstrip("0123456789-_ ") for roi in rois]  # ImageJ numbers them.
    outlines = []
    for roi, name in zip(rois, names, strict=True):
        if roi.roitype not in areas:
            continue
        rings = [np.array(ring, float) for ring in roi.coordinates(multi=True)]
        if roi.roitype == ROI_TYPE.OVAL:
            rings = [_ellipse(np.array([roi.left, roi.top]), np.array([roi.right, roi.bottom]))]
        # ImageJ counts from 1, and 0 is for every plane.
        places = {"number": roi.position, "z": roi.z_position, "t": roi.t_position}
        position = {axis: at - 1 for axis, at in places.items() if at > 0}
        fields = {"group": roi.group or None, "name": name}
        outlines.append(Outline(rings, fields, position))
    return Outlines(outlines, is_in_pixels=True)


def _rectangle(first: Array, last: Array) -> Array:
    return np.array([first, [last[0], first[1]], last, [first[0], last[1]]])


def _ellipse(first: Array, last: Array) -> Array:
    angles = np.linspace(0, 2 * np.pi, _POINTS_OF_AN_ELLIPSE, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    ring: Array = (first + last) / 2 + circle * (last - first) / 2
    return ring
