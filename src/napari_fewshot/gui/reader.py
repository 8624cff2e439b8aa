"""Open files as napari layers, so that the window sees a file as the command does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.utils.notifications import show_warning

from napari_fewshot.core.arrays import LazyArray, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import BLOCK_SIDE
from napari_fewshot.features.contrast import stretch_channels
from napari_fewshot.gui.layers import SOURCE
from napari_fewshot.io.file_array import thinned
from napari_fewshot.io.reading import open_image, stem_of, suffix_of
from napari_fewshot.io.units import handy_unit

LayerOptions = dict[str, Any]
"""The keyword arguments of `add_image`."""
LayerData = LazyArray | list[LazyArray]

_MAX_SIDE_WITHOUT_PYRAMID = 8192
_MAX_SIDE_OF_THE_TOP_LEVEL = 2048


def get_reader(path: str | list[str]) -> Callable[[str], object] | None:
    """Give napari our reader, if this is a file that it reads."""
    return _read if isinstance(path, str) and suffix_of(Path(path)) else None


def add_file(viewer: Viewer, name: str) -> None:
    """Open a file of any format, also of one that the manifest does not list."""
    ((data, options, _),) = _read(name)
    viewer.add_image(data, **options)


def pyramid_steps(plane_shape: PlaneShape) -> list[int]:
    """List how many times smaller each pyramid level is. An ordinary plane has one level."""
    steps = [1]
    if max(plane_shape) > _MAX_SIDE_WITHOUT_PYRAMID:
        while max(plane_shape) > _MAX_SIDE_OF_THE_TOP_LEVEL * steps[-1]:
            steps.append(2 * steps[-1])
    return steps


def as_layer(image: Image) -> tuple[LayerData, LayerOptions]:
    """Return the data and the options for `add_image`."""
    is_rgb = image.is_rgb and image.array.dtype == np.uint8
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


def _read(name: str) -> list[tuple[LayerData, LayerOptions, str]]:
    image = open_image(Path(name))
    if image.note:
        show_warning(image.note)
    data, options = as_layer(image)
    return [(data, options | {"name": stem_of(Path(name)), "metadata": {SOURCE: name}}, "image")]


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
    pixels = next(image.planes()).middle((BLOCK_SIDE, BLOCK_SIDE)).read()
    measured = stretch_channels(pixels, keep_all=True).limits
    limits = [(band.low, band.high) if band.span else None for band in measured]
    # Sensors' bands start at blue.
    colours = ["red", "green", "blue"] if image.channels == 3 else ["blue", "green", "red"]
    return {
        "colormap": colours + ["gray"] * (image.channels - 3),
        "visible": [band < 3 for band in range(image.channels)],
        "contrast_limits": limits * (image.channels // len(limits)),
    }
