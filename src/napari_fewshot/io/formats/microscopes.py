"""What the microscopes' formats have in common: lettered axes, and several images in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.core.region import load
from napari_fewshot.io.file_array import from_windows, stacked

_STACK_NAMES: dict[str, AxisName] = {"T": "t", "Z": "z"}
_CHANNEL_LETTERS = ("C", "S", "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK CAPITAL LETTER LAMDA}")
"""Channels, a camera's colours, and the wavelengths of emission and of excitation."""


def lettered_image(
    path: Path, array: LazyArray, letters: Sequence[str], spacings: Mapping[str, float | None]
) -> Image:
    """Name an array's axes by their letters. `spacings` are in metres and seconds.

    The last two that are not channels make a plane, which in a vertical scan is Z and X.
    """
    channels = [axis for axis, letter in enumerate(letters) if letter in _CHANNEL_LETTERS]
    others = [letter for letter in letters if letter not in _CHANNEL_LETTERS]
    stack_names = dict(_STACK_NAMES)
    if others[-2] == "Z":
        stack_names["Y"] = "z"
    names: list[AxisName] = [stack_names.get(letter, "q") for letter in others[:-2]]
    names += ["y", "x"]
    axes = [Axis(name, spacings.get(it) or None) for name, it in zip(names, others, strict=True)]
    if len(channels) > 1:
        return Image((_with_one_channel_axis(path, array, channels),), (*axes, Axis("c")))
    if channels:
        axes.insert(channels[0], Axis("c"))
    is_rgb = "S" in letters and array.shape[channels[0]] == 3
    return Image((array,), tuple(axes), is_rgb)


def join_alike(path: Path, images: Sequence[Image]) -> Image:
    """Stack the images of a file that are like its first, and say how many are left out."""
    first = images[0]
    alike = [image for image in images if _is_like(image, first)]
    joined = first
    if len(alike) > 1:
        array = stacked(path, [image.array for image in alike])
        joined = replace(first, levels=(array,), axes=(Axis("q"), *first.axes), geometry=None)
    return with_left_out(joined, path, len(images) - len(alike))


def with_left_out(image: Image, path: Path, count: int) -> Image:
    """Note that some images of a file were not read, if any."""
    note = (
        f"Left out {count} of the images in {path.name}: they are unlike its first. "
        "To segment them, export each to a file."
    )
    return replace(image, note=note) if count else image


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of a microscope image's mask."""
    return ".tif"


def _is_like(image: Image, first: Image) -> bool:
    if (image.array.shape, image.array.dtype) != (first.array.shape, first.array.dtype):
        return False
    sizes = [each.pixel_size or (0, 0) for each in (image, first)]
    has_same_names = [axis.name for axis in image.axes] == [axis.name for axis in first.axes]
    return has_same_names and bool(np.allclose(sizes[0], sizes[1], rtol=0.01, atol=0))


def _with_one_channel_axis(path: Path, array: LazyArray, channels: Sequence[int]) -> LazyArray:
    """Join several axes of channels into a last one."""
    shape = [size for axis, size in enumerate(array.shape) if axis not in channels]
    count = int(np.prod([array.shape[axis] for axis in channels]))

    def read(spans: Sequence[slice]) -> Array:
        index = list(spans[:-1])
        for axis in channels:
            index.insert(axis, slice(None))
        values = np.moveaxis(load(array, tuple(index)), channels, range(-len(channels), 0))
        return values.reshape(*values.shape[: len(shape)], count)[..., spans[-1]]

    return from_windows(path, (*shape, count), array.dtype, read)
