"""napari's reader and writer for our formats, so that the widget sees a file as the command does."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from napari.utils.notifications import show_warning
from napari_builtins.io import napari_write_labels

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.atomic import replacing
from napari_fewshot.files.image_file import ImageFile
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
    path, source = Path(name), attributes["metadata"].get(SOURCE)
    if source and path.exists() and Path(source).exists() and path.samefile(source):
        raise FewshotError(f"{path} is the image itself. Choose another name.")
    image = _image_that_fits(source, data)
    is_same_format = image is not None and name.lower().replace(".tiff", ".tif").endswith(image.result_suffix)
    if not is_same_format and path.suffix != ".geojson":
        if suffix_of(Path(path.name)) in (".nii", ".nii.gz"):
            raise FewshotError("Only the result for a NIfTI image can be saved as NIfTI, with the same suffix.")
        # napari may send any labels layer here, by the suffix alone.
        return [str(napari_write_labels(name, data, attributes))]
    labels = np.asarray(data)
    labels = labels.astype(np.min_scalar_type(int(labels.max()))) if labels.min() >= 0 else labels
    with replacing(path) as draft:
        if image and is_same_format:
            image.write_result(draft, labels)
        else:
            _save_polygons(draft, labels, image)
    return [name]


def _image_that_fits(source: str | None, labels: Any) -> ImageFile | None:
    """Labels must be saved even if their image has gone."""
    try:
        image = open_image(Path(source)) if source else None
    except FewshotError as error:
        show_warning(f"The labels are saved without their image's geometry. {error}")
        return None
    return image if image and image.planes.shape == tuple(labels.shape) else None


def _save_polygons(path: Path, labels: Any, image: ImageFile | None) -> None:
    check_can_save_polygons()
    with TemporaryDirectory() as folder:
        raster = None
        if image and image.is_georeferenced:
            image.write_result(raster := Path(folder, "labels.tif"), labels)
        save_polygons(path, labels, raster, {})
