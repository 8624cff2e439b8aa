"""Open files as napari layers, so that the window sees a file as the command does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer, current_viewer
from napari.layers import Layer

from napari_fewshot.core.arrays import LazyArray, PlaneShape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import SegmentationGeometry
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import BLOCK_SIDE
from napari_fewshot.features.contrast import Contrast
from napari_fewshot.features.view import View
from napari_fewshot.gui.choices.label_files import rasterise_for_a_layer
from napari_fewshot.gui.layer_files import metadata_for
from napari_fewshot.gui.layers import CLASS_NAMES, OUTLINES, placement_of
from napari_fewshot.gui.notifications import as_text, show_warning
from napari_fewshot.io.arguments import PathLike
from napari_fewshot.io.file_array import thinned
from napari_fewshot.io.labels import holds_outlines
from napari_fewshot.io.reading import (
    images_among,
    is_folder,
    open_image,
    open_source,
    stem_of,
    suffix_of,
)
from napari_fewshot.io.units import handy_unit

LayerOptions = dict[str, Any]
"""The keyword arguments of `add_image`."""
LayerData = LazyArray | list[LazyArray]
_Layer = tuple[LayerData, LayerOptions, str]

_MAX_SIDE_WITHOUT_PYRAMID = 8192
_MAX_SIDE_OF_THE_TOP_LEVEL = 2048


def get_reader(path: str | list[str]) -> Callable[[str], object] | None:
    """Give napari our reader, if this is a file that it reads."""
    if not isinstance(path, str):
        return None
    file = Path(path)
    return _read_for_napari if suffix_of(file) or is_folder(file) or holds_outlines(file) else None


def open_in_napari(viewer: Viewer, path: PathLike) -> list[Layer]:
    """Open a file in napari as **Open images** does, with its channels, pixel size and place.

    Parameters
    ----------
    viewer : napari.Viewer
    path : path
        An image, a mask, a folder that makes one image, or polygons for an image that is open.

    Returns
    -------
    layers : list of napari layers
        One, or one for each channel.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> from napari_fewshot import open_in_napari
    >>> [layer.name for layer in open_in_napari(ViewerModel(), "lesions/1.jpg")]
    ['1']
    """
    return _add(viewer, _read(viewer, Path(path)))


def add_files(viewer: Viewer, names: Sequence[str]) -> list[str]:
    """Open files, of which slices or bands make one image. Returns why any of them failed."""
    paths = [Path(name) for name in names]
    errors = []
    # Polygons come last, as they are drawn on an image.
    for source in images_among(sorted(paths, key=holds_outlines)):
        try:
            _add(
                viewer,
                _opened(open_source(source)) if source.set_name else _read(viewer, source.path),
            )
        except FewshotError as error:
            errors.append(str(error))
    return errors


def pyramid_steps(plane_shape: PlaneShape) -> list[int]:
    """List how many times smaller each pyramid level is. An ordinary plane has one level."""
    steps = [1]
    if max(plane_shape) > _MAX_SIDE_WITHOUT_PYRAMID:
        while max(plane_shape) > _MAX_SIDE_OF_THE_TOP_LEVEL * steps[-1]:
            steps.append(2 * steps[-1])
    return steps


def as_layer(image: Image) -> tuple[LayerData, LayerOptions]:
    """Return the data and the options for `add_image`."""
    is_rgb = image.is_rgb and image.axes[-1].name == "c" and image.array.dtype == np.uint8
    levels = [_for_napari(level, image, is_rgb) for level in _pyramid(image)]
    data = levels if len(levels) > 1 else levels[0]
    options = _placement(image) | {"rgb": is_rgb, "multiscale": len(levels) > 1}
    if image.channel_axis is None or is_rgb:
        return data, options
    is_on_the_ground = handy_unit(image.pixel_size)[0] == "meter"
    if is_on_the_ground and image.channels >= 3:
        options |= _as_a_scene(image)
    # napari would deal the units out to the channels.
    units = [options["units"]] * image.channels
    return data, options | {"channel_axis": image.channel_axis, "units": units}


def _read_for_napari(name: str) -> list[_Layer]:
    try:
        return [_read(current_viewer(), Path(name))]
    except FewshotError as error:
        raise FewshotError(as_text(str(error))) from error


def _read(viewer: Viewer, path: Path) -> _Layer:
    return _polygons(viewer, path) if holds_outlines(path) else _opened(open_image(path))


def _add(viewer: Viewer, layer: _Layer) -> list[Layer]:
    data, options, kind = layer
    added = (viewer.add_labels if kind == "labels" else viewer.add_image)(data, **options)
    return added if isinstance(added, list) else [added]


def _opened(image: Image) -> _Layer:
    assert image.source is not None
    if image.note:
        show_warning(image.note)
    data, options = as_layer(image)
    metadata = metadata_for(image)
    options |= {"name": stem_of(image.source.name), "metadata": metadata}
    if not isinstance(image.geometry, SegmentationGeometry):
        return data, options, "image"
    metadata[CLASS_NAMES] = dict(image.geometry.class_names)
    del options["rgb"]
    return data, options, "labels"


def _polygons(viewer: Viewer, path: Path) -> _Layer:
    """Rasterise polygons as a labels layer on their image."""
    under, labelled = rasterise_for_a_layer(viewer, path)
    labels = labelled.labels
    options = placement_of(under) | {
        "name": f"{under.name} {path.name}",
        "metadata": {OUTLINES: labelled, CLASS_NAMES: dict(labelled.class_names)},
    }
    if isinstance(labels, np.ndarray):
        return np.ma.filled(labels, 0).copy(), options, "labels"
    image = replace(labelled.image, levels=(labels,), axes=labelled.image.label_axes)
    levels = [_for_napari(level, image, is_rgb=False) for level in _pyramid(image)]
    return levels, options | {"multiscale": True}, "labels"


def _pyramid(image: Image) -> list[LazyArray]:
    """Return a large image's own levels, and thinned copies where it has too few."""
    if len(pyramid_steps(image.plane_shape)) == 1:
        return [image.array]
    levels = list(image.levels)
    coarsest = levels[-1]
    axes = [number for number, axis in enumerate(image.axes) if axis.name in "yx"]
    path = image.source.path if image.source else Path()
    step = 1
    while max(levels[-1].shape[axis] for axis in axes) > _MAX_SIDE_OF_THE_TOP_LEVEL:
        step *= 2
        levels.append(thinned(path, coarsest, axes, step))
    return levels


def _for_napari(array: LazyArray, image: Image, is_rgb: bool) -> LazyArray:
    """Wrap a lazy array in dask, through which it keeps its no-data mask."""
    if isinstance(array, np.ndarray):
        return array
    import dask.array as da

    # dask reads a whole chunk for any part of it, and for each layer anew.
    sizes = {"y": BLOCK_SIDE, "x": BLOCK_SIDE, "c": -1 if is_rgb else 1}
    chunks = [sizes.get(axis.name, 1) for axis in image.axes]
    meta = np.empty(0, array.dtype)
    wrapped: LazyArray = da.from_array(array, chunks, False, asarray=False, fancy=False, meta=meta)
    return wrapped


def _placement(image: Image) -> LayerOptions:
    length_unit, length = handy_unit(image.pixel_size)
    scale = []
    units = []
    for name, spacing in image.label_axes:
        if spacing and name == "t":
            scale.append(spacing)
            units.append("second")
        elif spacing and image.pixel_size:
            scale.append(spacing / length)
            units.append(length_unit)
        else:
            scale.append(1.0)
            units.append("pixel")
    return {"scale": tuple(scale), "units": tuple(units)}


def _as_a_scene(image: Image) -> LayerOptions:
    """Show three bands. The ground is bright in all, so together they would be white."""
    sample, _ = View().sample(next(image.planes()).middle((BLOCK_SIDE, BLOCK_SIDE)))
    measured = Contrast().limits_for([sample], is_rgb=image.is_rgb)
    limits = [tuple(band) if band.high > band.low else None for band in measured]
    # Sensors' bands start at blue.
    colours = ["red", "green", "blue"] if image.channels == 3 else ["blue", "green", "red"]
    return {
        "colormap": colours + ["gray"] * (image.channels - 3),
        "visible": [band < 3 for band in range(image.channels)],
        "contrast_limits": limits * (image.channels // len(limits)),
    }
