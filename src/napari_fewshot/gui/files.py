"""napari's reader and writer for our formats, so that the widget sees a file as the command does."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.atomic import replacing
from napari_fewshot.files.polygons import check_can_save_polygons, save_polygons
from napari_fewshot.files.reading import open_image, read_image, stem_of, suffix_of
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.units import in_handy_unit

SOURCE = "napari-fewshot source"
"""In a layer's metadata: the file of the image that it shows or labels."""


def get_reader(path: str | list[str]) -> Any:
    return _read if isinstance(path, str) and suffix_of(Path(path)) else None


def _read(name: str) -> list[tuple[Any, dict[str, Any], str]]:
    data, properties = layer_of(read_image(Path(name)))
    return [(data, properties | {"name": stem_of(Path(name)), "metadata": {SOURCE: name}}, "image")]


def layer_of(planes: Planes) -> tuple[Any, dict[str, Any]]:
    """The data and options for `add_image`. Through dask, a lazy file keeps its no-data mask."""
    import dask.array as da

    data, axis = planes.array, planes.channel_axis
    if not isinstance(data, np.ndarray):
        chunks = [1] * len(planes.shape[:-2]) + [2048, 2048]
        if axis is not None:
            chunks.insert(axis % data.ndim, -1)
        data = da.from_array(data, chunks, name=False, asarray=False, fancy=False, meta=np.empty(0, data.dtype))
    size, unit = in_handy_unit(planes.pixel_size)
    others = len(planes.shape) - 2
    properties: dict[str, Any] = {"scale": (*[1] * others, *size), "units": (*["pixel"] * others, unit, unit)}
    if axis is None:
        return data, properties | {"rgb": False}
    if planes.channels == 3 and data.dtype == np.uint8 and axis % data.ndim == data.ndim - 1:
        return data, properties | {"rgb": True}
    # napari would deal the units out to the channels.
    return data, properties | {"channel_axis": axis, "rgb": False, "units": [properties["units"]] * planes.channels}


def write_like_image(name: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save labels with their image's geometry, or as polygons."""
    path, labels, source = Path(name), np.asarray(data), attributes["metadata"].get(SOURCE)
    if labels.min() < 0:
        raise FewshotError("Labels cannot be negative.")
    labels = labels.astype(np.min_scalar_type(int(labels.max())))
    image = open_image(Path(source)) if source else None
    if image and image.planes.shape != labels.shape:
        raise FewshotError(f"These labels have shape {labels.shape}, but {source} has {image.planes.shape}.")
    if source and path.exists() and path.samefile(source):
        raise FewshotError(f"{path} is the image itself. Choose another name.")
    if path.suffix == ".geojson":
        check_can_save_polygons()
        with replacing(path) as draft, TemporaryDirectory() as folder:
            raster = Path(folder, "labels.tif") if image and image.is_georeferenced else None
            if image and raster:
                image.write_result(raster, labels)
            save_polygons(draft, labels, raster, {})
    elif image is None:
        raise FewshotError("Only the results for an image that was opened from a file can be saved like it.")
    elif not path.name.lower().replace(".tiff", ".tif").endswith(image.result_suffix):
        raise FewshotError(f"The labels for {Path(source).name} are saved as {image.result_suffix}.")
    else:
        with replacing(path) as draft:
            image.write_result(draft, labels)
    return [name]
