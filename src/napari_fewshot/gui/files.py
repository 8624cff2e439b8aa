"""napari's reader and writer for our formats, so that the widget sees a file as the command does."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_warning
from napari_builtins.io import napari_write_labels

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.contrast import stretch_channels
from napari_fewshot.images.units import in_handy_unit
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.formats.pictures import upright
from napari_fewshot.io.image_file import ImageFile
from napari_fewshot.io.polygons import save_polygons
from napari_fewshot.io.reading import open_image, stem_of, suffix_of

SOURCE = "napari-fewshot source"
"""In a layer's metadata: the file of the image that it shows or labels."""
IS_AS_STORED = "napari-fewshot as stored"
"""Whether napari's own reader opened that file. It leaves a phone's photo on its side."""
CLASS_NAMES = "napari-fewshot class names"


def source_of(layer: Any) -> Any:
    return layer.metadata.get(SOURCE) or layer.source.path


def get_reader(path: str | list[str]) -> Any:
    return _read if isinstance(path, str) and suffix_of(Path(path)) else None


def add_file(viewer: Any, name: str) -> None:
    """For any format, also one that the manifest does not list."""
    ((data, properties, _),) = _read(name)
    viewer.add_image(data, **properties)


def _read(name: str) -> list[tuple[Any, dict[str, Any], str]]:
    image = open_image(Path(name))
    if image.left_out:
        show_warning(image.left_out)
    data, properties = layer_of(image.planes)
    return [(data, properties | {"name": stem_of(Path(name)), "metadata": {SOURCE: name}}, "image")]


def layer_of(planes: Planes) -> tuple[Any, dict[str, Any]]:
    """The data and options for `add_image`. Through dask, a lazy file keeps its no-data mask."""
    import dask.array as da

    data, axis = planes.array, planes.channel_axis
    is_rgb = axis is not None and (planes.channels, data.dtype, axis % data.ndim) == (
        3,
        np.uint8,
        data.ndim - 1,
    )
    if not isinstance(
        data, np.ndarray
    ):  # dask reads a whole chunk for any part of it, and for each layer anew.
        chunks = [1] * len(planes.shape[:-2]) + [1024, 1024]
        if axis is not None:
            chunks.insert(axis % data.ndim, -1 if is_rgb else 1)
        data = da.from_array(
            data, chunks, name=False, asarray=False, fancy=False, meta=np.empty(0, data.dtype)
        )
    size, unit = in_handy_unit(planes.pixel_size)
    others = len(planes.shape) - 2
    properties: dict[str, Any] = {
        "scale": (*[1] * others, *size),
        "units": (*["pixel"] * others, unit, unit),
    }
    if axis is None or is_rgb:
        return data, properties | {"rgb": is_rgb}
    # napari would deal the units out to the channels.
    properties |= {
        "channel_axis": axis,
        "rgb": False,
        "units": [properties["units"]] * planes.channels,
    }
    return data, properties | (
        _as_a_scene(planes) if unit == "meter" and planes.channels >= 3 else {}
    )


def _as_a_scene(planes: Planes) -> dict[str, Any]:
    """The ground is bright in every band, so all of them together would be white. Sensors' bands start at blue."""
    rows, columns = (slice(max(side // 2 - 512, 0), side // 2 + 512) for side in planes.plane_shape)
    middle = planes.read(planes.window(next(planes.indices()), (rows, columns)))
    windows = stretch_channels(middle, keep_all=True).windows
    limits = [(each.low, each.high) if each.span else None for each in windows]
    colours = ["red", "green", "blue"] if planes.channels == 3 else ["blue", "green", "red"]
    return {
        "colormap": colours + ["gray"] * (planes.channels - 3),
        "visible": [band < 3 for band in range(planes.channels)],
        "contrast_limits": limits * (planes.channels // len(limits)),
    }


def write_like_image(name: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save labels with their image's geometry, or as polygons."""
    path, source = Path(name), attributes["metadata"].get(SOURCE)
    if source and path.exists() and Path(source).exists() and path.samefile(source):
        raise FewshotError(f"{path} is the image itself. Choose another name.")
    if attributes["metadata"].get(IS_AS_STORED) and source.lower().endswith((".jpg", ".jpeg")):
        with suppress(OSError):
            data = upright(np.asarray(data), Path(source))
    image = _image_that_fits(source, data)
    is_same_format = image is not None and name.lower().replace(".tiff", ".tif").endswith(
        image.result_suffix
    )
    if not is_same_format and path.suffix != ".geojson":
        if suffix_of(Path(path.name)) in (".nii", ".nii.gz"):
            raise FewshotError(
                "Only the result for a NIfTI image can be saved as NIfTI, with the same suffix."
            )
        # napari may send any labels layer here, by the suffix alone.
        return [str(napari_write_labels(name, data, attributes))]
    labels = np.asarray(data)
    labels = labels.astype(np.min_scalar_type(int(labels.max()))) if labels.min() >= 0 else labels
    with replacing(path) as draft:
        if image and is_same_format:
            image.write_result(draft, labels)
        else:
            save_polygons(draft, labels, image, attributes["metadata"].get(CLASS_NAMES, {}))
    return [name]


def _image_that_fits(source: str | None, labels: Any) -> ImageFile | None:
    """Labels must be saved even if their image has gone."""
    try:
        image = open_image(Path(source)) if source else None
    except FewshotError as error:
        show_warning(f"The labels are saved without their image's geometry. {error}")
        return None
    return image if image and image.planes.shape == tuple(labels.shape) else None
