"""Turn a file of polygons into an image's labels. A pixel belongs to those that hold its centre."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio import Affine
from rasterio.features import rasterize

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.file_array import from_windows, steps_in
from napari_fewshot.io.labels.classes import BACKGROUND, IGNORED, UNCLASSIFIED, classes_of
from napari_fewshot.io.labels.outlines import Outline, Outlines, read_outlines
from napari_fewshot.io.maps import LONGITUDE_AND_LATITUDE, MapPlace

_MAX_SHARE_OF_SAMPLES = 0.05
"""Polygons of several classes that cover less of a map are samples, and not a full survey."""
_MIN_EXTENT_IN_PIXELS = 2
_MAX_SHARE_OFF_THE_IMAGE = 0.25
_FRAME = -3
"""Stands for the label of a polygon that only bounds what was annotated."""
_MAX_FRAMES = 200
_MIN_FRAMED = 3
_MIN_FILL_OF_A_FRAME = 0.95


class _Polygon(NamedTuple):
    """An outline in the image's pixels."""

    rings: list[Array]
    label: int
    bounds: Array
    """Left, top, right and bottom."""
    area: float


def rasterised(
    image: Image,
    path: Path,
    class_names: Mapping[int, str],
    class_field: str | None,
    *,
    is_literal: bool = False,
) -> LabelledImage:
    """Rasterise a file's polygons. With `is_literal`, all around them is always background."""
    file = read_outlines(path)
    if not file.outlines:
        raise FewshotError("it holds no polygons. Points and lines mark no area.")
    if file.shape not in (None, image.plane_shape):
        raise FewshotError(
            f"it was drawn on an image of shape {file.shape}, but this one has {image.plane_shape}."
        )
    if file.is_in_pixels and image.plane_count > 1 and not all(it.position for it in file.outlines):
        raise FewshotError(
            "it does not say on which plane of the stack its polygons lie. "
            "Give that plane as an image of its own, or set the ROIs' positions in ImageJ."
        )
    classes = classes_of(file.outlines, class_names, class_field)
    planes: dict[tuple[int, ...], list[_Polygon]] = {}
    for outline, rings, label in zip(
        file.outlines, _in_pixels(file, image), classes.labels, strict=True
    ):
        points = np.vstack(rings)
        bounds = np.concatenate([points.min(axis=0), points.max(axis=0)])
        polygon = _Polygon(rings, label, bounds, max(map(_area, rings)))
        planes.setdefault(_position(outline, image), []).append(polygon)
    has_classes = len(classes.names) > 0 or set(classes.labels) != {1}
    planes = {at: _with_frames(polygons, has_classes) for at, polygons in planes.items()}

    guesses = classes.guesses
    outside = BACKGROUND
    has_frame = any(it.label == _FRAME for polygons in planes.values() for it in polygons)
    if has_frame and not is_literal:
        outside = IGNORED
        text = "Only what lies in the frames around the polygons is known"
        guesses += (Guess(text, "label_kind", "classes"),)
    elif image.is_map and not is_literal:
        labelled = {polygon.label for polygon in planes[()] if polygon.label >= BACKGROUND}
        are_few = _share_covered(planes[()], image) < _MAX_SHARE_OF_SAMPLES
        if len(labelled) > 1 and (are_few or BACKGROUND in labelled):
            outside = IGNORED
            text = "The polygons are samples, and the rest of the scene is unknown"
            guesses += (Guess(text, "label_kind", "classes"),)
        elif are_few:
            text = "All of the scene around the polygons is background"
            guesses += (Guess(text, "label_kind", "part"),)
    dtype = label_dtype([max(0, *classes.labels)])
    labels: LazyArray
    if image.stack_shape:
        labels = _stack(image, planes, outside, dtype)
    else:
        read = partial(_window, planes[()], outside, dtype)
        labels = from_windows(path, image.shape, dtype, read)
        if math.prod(image.shape) <= MAX_PLANE_PIXELS:
            labels = labels[:]
    return LabelledImage(image, labels, classes.names, guesses)


def _in_pixels(file: Outlines, image: Image) -> list[list[Array]]:
    """Find the coordinates in which the polygons lie on the image. GeoJSON seldom says."""
    rings = [ring for outline in file.outlines for ring in outline.rings]
    points = np.vstack(rings)
    readings: list[Callable[[Array], Array]] = [np.asarray]
    geometry = image.geometry
    if isinstance(geometry, MapGeometry) and not file.is_in_pixels:
        place = MapPlace(geometry)
        if place.is_known and file.crs:
            readings = [partial(place.to_pixels, crs=file.crs)]
        elif place.is_known:
            in_degrees = partial(place.to_pixels, crs=LONGITUDE_AND_LATITUDE)
            readings = [in_degrees, place.to_pixels, *readings]
    for to_pixels in readings:
        try:
            pixels = to_pixels(points)
        except Exception:  # PROJ has no public error for a place that is off the Earth.
            continue
        if _lie_on(pixels, image):
            if to_pixels is np.asarray:
                _check_within(file, image)
            parts = iter(np.split(pixels, np.cumsum([len(ring) for ring in rings])))
            return [[next(parts) for _ in outline.rings] for outline in file.outlines]
    cause = "" if image.is_map or not file.crs else ", which has no place on a map"
    raise FewshotError(f"its polygons do not lie on the image{cause}.")


def _lie_on(pixels: Array, image: Image) -> bool:
    """Degrees that are read as pixels may fall on the image too, but all in one spot."""
    if not np.isfinite(pixels).all() or np.ptp(pixels, axis=0).max() < _MIN_EXTENT_IN_PIXELS:
        return False
    starts_before_the_end = pixels.min(axis=0) < image.plane_shape[::-1]
    return bool((starts_before_the_end & (pixels.max(axis=0) > 0)).all())


def _check_within(file: Outlines, image: Image) -> None:
    """Polygons in pixels that miss the image were drawn on a larger one, or on another."""
    corners = np.array([outline.rings[0].min(axis=0) for outline in file.outlines])
    if (corners >= image.plane_shape[::-1]).any(axis=1).mean() > _MAX_SHARE_OFF_THE_IMAGE:
        raise FewshotError(
            f"many of its polygons lie beyond an image of shape {image.plane_shape}. "
            "They may have been drawn at another resolution."
        )


def _position(outline: Outline, image: Image) -> tuple[int, ...]:
    """Return the plane that an outline lies on. QuPath names none for the first."""
    shape = image.stack_shape
    given = outline.position
    if not shape:
        is_outside = any(given.get(axis, 0) for axis in "tz")
        position: tuple[int, ...] = ()
    elif "number" in given and not given.keys() & {"t", "z"}:
        number = given["number"] // (1 if image.is_rgb else image.channels)  # Each is a slice.
        is_outside = number >= image.plane_count
        position = tuple(map(int, np.unravel_index(number % image.plane_count, shape)))
    else:
        steps = [given.get("t", 0), given.get("z", 0)]
        position = (max(steps),) if len(shape) == 1 else (*[0] * (len(shape) - 2), *steps)
        is_outside = any(step >= size for step, size in zip(position, shape, strict=True))
    if is_outside:
        raise FewshotError(f"it has polygons on planes that an image of shape {image.shape} lacks.")
    return position


def _with_frames(polygons: Sequence[_Polygon], has_classes: bool) -> list[_Polygon]:
    """Mark the polygons without a class that frame others, and put all in the order to draw them.

    Frames come first, and then the large, so that none hides another.
    """
    marked = [polygon for polygon in polygons if polygon.label > 0]
    bounds = np.reshape([polygon.bounds for polygon in marked], (-1, 4))
    by_size = sorted(polygons, key=lambda polygon: -polygon.area)
    for number, polygon in enumerate(by_size[:_MAX_FRAMES]):
        is_inside = (bounds[:, :2] >= polygon.bounds[:2]) & (bounds[:, 2:] <= polygon.bounds[2:])
        framed = np.count_nonzero(is_inside.all(axis=1))
        is_box = polygon.area >= _MIN_FILL_OF_A_FRAME * np.prod(
            polygon.bounds[2:] - polygon.bounds[:2]
        )
        is_plain_frame = not has_classes and is_box and framed > _MIN_FRAMED
        if is_plain_frame or (polygon.label == UNCLASSIFIED and framed):
            by_size[number] = polygon._replace(label=_FRAME)
    return sorted(by_size, key=lambda polygon: polygon.label != _FRAME)


def _area(ring: Array) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def _share_covered(polygons: Sequence[_Polygon], image: Image) -> float:
    return sum(polygon.area for polygon in polygons) / math.prod(image.plane_shape)


def _stack(
    image: Image, planes: Mapping[tuple[int, ...], list[_Polygon]], outside: int, dtype: np.dtype
) -> Array:
    labels = np.zeros(image.shape, dtype)
    spans = [slice(0, size, 1) for size in image.plane_shape]
    for position, polygons in planes.items():
        drawn = _window(polygons, outside, dtype, spans)
        if np.ma.is_masked(drawn):
            labels = np.ma.asarray(labels)
        labels[image.plane(position).index] = drawn
    return labels


def _window(
    polygons: Sequence[_Polygon], outside: int, dtype: np.dtype, spans: Sequence[slice]
) -> Array:
    """Draw some rows and columns of a plane, masked where they are unknown."""
    rows, columns = spans
    first = np.array([columns.start, rows.start])
    last = np.array([columns.stop, rows.stop])
    shapes = [
        (_as_geojson(polygon.rings), BACKGROUND if polygon.label == _FRAME else polygon.label)
        for polygon in polygons
        if (polygon.bounds[:2] < last).all() and (polygon.bounds[2:] > first).all()
    ]
    drawn = np.full((len(steps_in(rows)), len(steps_in(columns))), outside, np.int32)
    if shapes:
        steps = np.array([columns.step, rows.step])
        left, top = first + 0.5 - steps / 2
        rasterize(shapes, out=drawn, transform=Affine(steps[0], 0, left, 0, steps[1], top))
    labels = drawn.clip(0).astype(dtype)
    return np.ma.masked_array(labels, drawn < 0) if drawn.min() < 0 else labels


def _as_geojson(rings: Sequence[Array]) -> dict[str, object]:
    return {
        "type": "Polygon",
        "coordinates": [[*ring.tolist(), ring[0].tolist()] for ring in rings],
    }
