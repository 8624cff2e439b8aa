"""OME-Zarr, versions 0.1 to 0.5."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import AxisName, Geometry, Image
from napari_fewshot.io.file_array import FileArray
from napari_fewshot.io.units import axis_with_spacing, handy_unit
from napari_fewshot.io.writing import STRIP_HEIGHT, strips

_NAMES: dict[str, AxisName] = {"channel": "c", "c": "c", "time": "t", "t": "t", "z": "z"}
_DESKTOP_FILES = (".DS_Store", "._", "Thumbs.db")


@dataclass(frozen=True, kw_only=True)
class ZarrGeometry(Geometry):
    """The axes of an image's labels as its file declares them, with their scale and offset."""

    axes: tuple[Mapping[str, str], ...]
    scale: tuple[float, ...]
    translation: tuple[float, ...]


def read(path: Path, _as_labels: bool) -> Image:
    """Open the first image of a group, with the levels that shrink only its planes."""
    group = zarr.open_group(path, mode="r")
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
    scale, translation = _placement(pyramid, len(declared))
    axes = tuple(
        axis_with_spacing(name, float(step), axis.get("unit"))
        for name, step, axis in zip(names, scale, declared, strict=True)
    )
    kept = [number for number, name in enumerate(names) if name != "c"]
    geometry = ZarrGeometry(
        axes=tuple(declared[number] for number in kept),
        scale=tuple(scale[kept].tolist()),
        translation=tuple(translation[kept].tolist()),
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
        and file.relative_to(path).parts[0] != "labels"
        and not file.name.startswith(_DESKTOP_FILES)
    ]


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of an OME-Zarr's mask."""
    return ".zarr"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write a label image of version 0.4, which can be moved into its image's `labels` group."""
    geometry = _geometry_for(image, len(labels.shape))
    steps = [
        {"type": "scale", "scale": geometry.scale},
        {"type": "translation", "translation": geometry.translation},
    ]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    pyramid = {"version": "0.4", "axes": geometry.axes, "datasets": datasets}
    attributes = {"multiscales": [pyramid], "image-label": {"version": "0.4"}}
    stored = zarr.create_group(path, zarr_format=2, attributes=attributes).create_array(
        "0",
        shape=labels.shape,
        dtype=labels.dtype,
        chunks=(1,) * (len(labels.shape) - 2) + (STRIP_HEIGHT, STRIP_HEIGHT),
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for index in strips(labels.shape):
        stored[index] = labels[index]


def _axis_names(declared: list[dict[str, str]]) -> list[AxisName]:
    """The last two axes that are not channels make a plane, whatever they are called."""
    names = [_NAMES.get(axis.get("type", ""), _NAMES.get(axis["name"], "q")) for axis in declared]
    *_, rows, columns = (number for number, name in enumerate(names) if name != "c")
    names[rows] = "y"
    names[columns] = "x"
    return names


def _placement(pyramid: Mapping[str, Any], ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the translation of the finest level."""
    scale = np.ones(ndim)
    translation = np.zeros(ndim)
    for owner in (pyramid["datasets"][0], pyramid):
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
