"""OME-Zarr, versions 0.1 to 0.5."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from napari_fewshot.core.arrays import LazyArray, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import StageGeometry
from napari_fewshot.core.image import AxisName, Image
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.microscopes import join_alike
from napari_fewshot.io.units import axis_with_spacing, handy_unit
from napari_fewshot.io.writing import STRIP_HEIGHT, strips

_NAMES: dict[str, AxisName] = {"channel": "c", "c": "c", "time": "t", "t": "t", "z": "z"}
_DESKTOP_FILES = (".DS_Store", "._", "Thumbs.db")


class _Level(NamedTuple):
    """One level of a pyramid, on the axes of the labels."""

    shape: Shape
    scale: tuple[float, ...]
    translation: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class ZarrGeometry(StageGeometry):
    """The axes of an image's labels as its file declares them, and its other levels."""

    axes: tuple[Mapping[str, str], ...]
    is_version_5: bool = False
    coarser_levels: tuple[_Level, ...] = ()


def read(path: Path, _options: ReadOptions) -> Image:
    """Open a group's image or, at the root of bioformats2raw's output, those like its first."""
    group = zarr.open_group(path, mode="r")
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and "0" in group:
        names = takewhile(group.__contains__, map(str, count()))
        return join_alike(path, [_read_group(path, group[name]) for name in names])
    return _read_group(path, group)


def _read_group(path: Path, group: zarr.Group) -> Image:
    """Open one image, with the levels that shrink only its planes."""
    attributes = group.attrs.get("ome", group.attrs)
    if "multiscales" not in attributes:
        raise FewshotError(
            "it holds no OME-Zarr image. Of a plate, name one field, such as plate.zarr/B/03/0."
        )
    pyramid = attributes["multiscales"][0]
    stored = [group[str(dataset["path"])] for dataset in pyramid["datasets"]]
    declared = [
        {"name": axis} if isinstance(axis, str) else axis
        for axis in pyramid.get("axes", "tczyx"[-stored[0].ndim :])
    ]
    names = _axis_names(declared)
    scale, translation = _placement(pyramid, 0, len(declared))
    axes = tuple(
        axis_with_spacing(name, float(step), axis.get("unit"))
        for name, step, axis in zip(names, scale, declared, strict=True)
    )
    kept = [number for number, name in enumerate(names) if name != "c"]
    coarser = []
    for number, level in enumerate(stored[1:], start=1):
        placement = (tuple(it[kept].tolist()) for it in _placement(pyramid, number, len(names)))
        coarser.append(_Level(tuple(level.shape[axis] for axis in kept), *placement))
    geometry = ZarrGeometry(
        axes=tuple(declared[number] for number in kept),
        scale=tuple(scale[kept].tolist()),
        translation=tuple(translation[kept].tolist()),
        is_version_5="ome" in group.attrs,
        coarser_levels=tuple(coarser),
    )
    other_axes = [number for number, name in enumerate(names) if name not in "yx"]
    levels = tuple(
        FileArray(path, level.shape, level.dtype, level.__getitem__)
        for level in stored
        if all(level.shape[axis] == stored[0].shape[axis] for axis in other_axes)
    )
    return Image(levels, axes, geometry=geometry)


def member_files(path: Path) -> list[Path]:
    """List the files of an image, without the labels that may be added to it."""
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and "labels" not in file.relative_to(path).parts[:2]
        and not file.name.startswith(_DESKTOP_FILES)
    ]


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of an OME-Zarr's mask."""
    return ".zarr"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write a label image with its image's version and levels, for that one's `labels` group."""
    geometry = _geometry_for(image, len(labels.shape))
    levels = [_Level(labels.shape, geometry.scale, geometry.translation), *geometry.coarser_levels]
    datasets = [
        {
            "path": str(number),
            "coordinateTransformations": [
                {"type": "scale", "scale": level.scale},
                {"type": "translation", "translation": level.translation},
            ],
        }
        for number, level in enumerate(levels)
    ]
    pyramid = {"axes": geometry.axes, "datasets": datasets}
    options: dict[str, Any]
    if geometry.is_version_5:
        described = {"version": "0.5", "multiscales": [pyramid], "image-label": {}}
        group = zarr.create_group(path, zarr_format=3, attributes={"ome": described})
        options = {"dimension_names": [axis["name"] for axis in geometry.axes]}
    else:
        version = {"version": "0.4"}
        described = {"multiscales": [version | pyramid], "image-label": version}
        group = zarr.create_group(path, zarr_format=2, attributes=described)
        options = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    chunks = (1,) * (len(labels.shape) - 2) + (STRIP_HEIGHT, STRIP_HEIGHT)
    finer = labels
    for number, level in enumerate(levels):
        stored = group.create_array(
            str(number), shape=level.shape, dtype=labels.dtype, chunks=chunks, **options
        )
        _copy_nearest(finer, stored)
        finer = stored


def _copy_nearest(source: LazyArray, target: zarr.Array) -> None:
    """Fill an array from one that is as large or larger, a strip at a time."""
    nearest = [
        np.arange(new) * old // new for old, new in zip(source.shape, target.shape, strict=True)
    ]
    for *position, span in strips(target.shape):
        rows = nearest[-2][span]
        place = (int(indices[at]) for indices, at in zip(nearest, position, strict=False))
        strip = np.asarray(source[*place, slice(int(rows[0]), int(rows[-1]) + 1)])
        is_same = strip.shape == (len(rows), target.shape[-1])
        target[*position, span] = strip if is_same else strip[rows - rows[0]][:, nearest[-1]]


def _axis_names(declared: list[dict[str, str]]) -> list[AxisName]:
    """The last two axes that are not channels make a plane, whatever they are called."""
    names = [_NAMES.get(axis.get("type", ""), _NAMES.get(axis["name"], "q")) for axis in declared]
    *_, rows, columns = (number for number, name in enumerate(names) if name != "c")
    names[rows] = "y"
    names[columns] = "x"
    return names


def _placement(pyramid: Mapping[str, Any], level: int, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the translation of one level."""
    scale = np.ones(ndim)
    translation = np.zeros(ndim)
    for owner in (pyramid["datasets"][level], pyramid):
        for step in owner.get("coordinateTransformations", []):
            scale = scale * step.get("scale", 1)
            translation = translation * step.get("scale", 1) + step.get("translation", 0)
    return scale, translation


def _geometry_for(image: Image | None, ndim: int) -> ZarrGeometry:
    if image and isinstance(image.geometry, ZarrGeometry):
        return image.geometry
    unit, length = handy_unit(image.pixel_size if image else None)
    # OME-Zarr allows one time axis and three of space.
    names = [f"axis_{number}" for number in range(ndim - 4)] + list("tzyx"[-ndim:])
    axes = []
    scale = []
    for number, usual_name in enumerate(names):
        name, spacing = image.label_axes[number] if image else ("q", None)
        is_time = name == "t" or (name == "q" and usual_name == "t")
        axes.append({"name": usual_name if name == "q" else name})
        axes[-1]["type"] = "time" if is_time else "space"
        if spacing and (is_time or unit != "pixel"):
            axes[-1]["unit"] = "second" if is_time else unit
            scale.append(spacing if is_time else spacing / length)
        else:
            scale.append(1.0)
    return ZarrGeometry(axes=tuple(axes), scale=tuple(scale), translation=(0.0,) * ndim)
