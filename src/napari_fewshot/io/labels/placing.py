"""Bring a mask onto its image: by their places in the world if both have one, or else by shape."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_fewshot.core.arrays import Array, LazyArray, Mask, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import (
    MapGeometry,
    SegmentationGeometry,
    StageGeometry,
    VolumeGeometry,
)
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MAX_PLANE_PIXELS
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import load
from napari_fewshot.io.colours import colours_to_labels
from napari_fewshot.io.file_array import from_windows, steps_in
from napari_fewshot.io.formats.volumes import affine_of, spatial_axis_count, without_tilt
from napari_fewshot.io.reading import values_of

_NUDGE_IN_MILLIMETRES = 1e-3
"""A voxel that lies between two of the mask's takes the same one however those are stored."""
_MAX_SKEW_IN_VOXELS = 0.01
_MAX_SHIFT_IN_VOXELS = 0.25
_MIN_SHRINKING = 1.5


def placed_mask(image: Image, mask: Image, path: Path) -> LabelledImage:
    """Return a mask's values on its image's grid. What it does not cover is masked."""
    if is_on_map(image) and is_on_map(mask):
        return LabelledImage(image, _on_map(image, mask, path))
    if math.prod(mask.plane_shape) > MAX_PLANE_PIXELS and not mask.stack_shape:
        return LabelledImage(image, _in_windows(_with_bands(mask, path), path))
    values = values_of(mask, path)
    to_mask = voxel_mapping(image, mask)
    if to_mask is None or (mask.shape == image.shape and _is_identity(to_mask, image)):
        has_lost_place = to_mask is None and isinstance(mask.geometry, VolumeGeometry)
        text = "The mask has no place, so it is matched with its image voxel by voxel"
        guesses = (Guess(text),) if has_lost_place and affine_of(image) is not None else ()
        return LabelledImage(image, _by_shape(image, values, path), guesses=guesses)
    placed = _resampled(values, mask, image, to_mask)
    if np.ma.getmaskarray(placed).all():
        raise _apart(path)
    if isinstance(mask.geometry, SegmentationGeometry):
        placed = np.ma.filled(placed, 0)
    return LabelledImage(image, placed)


def is_on_map(image: Image) -> bool:
    """Tell whether an image has a grid on a map."""
    return isinstance(image.geometry, MapGeometry) and image.geometry.affine is not None


def voxel_mapping(image: Image, mask: Image) -> Array | None:
    """Return the matrix from an image's (column, row, slice, 1) to a mask's, if both are placed."""
    image_affine = affine_of(image)
    mask_affine = affine_of(mask)
    if image_affine is None or mask_affine is None:
        return _zarr_mapping(image, mask)
    straight = without_tilt(image_affine)
    is_straight = np.allclose(without_tilt(mask_affine), mask_affine, atol=_MAX_SKEW_IN_VOXELS)
    if is_straight and sorted(mask.shape) == sorted(image.shape):
        # A mask that was drawn on a tilted series in ITK has lost the tilt.
        on_straight: Array = np.linalg.solve(mask_affine, straight)
        if not np.allclose(straight, image_affine, atol=_MAX_SKEW_IN_VOXELS) and _covers(
            on_straight, image, mask
        ):
            return on_straight
    nudged = image_affine.copy()
    nudged[:3, 3] += _NUDGE_IN_MILLIMETRES
    mapping: Array = np.linalg.solve(mask_affine, nudged)
    # Scripts often save a mask with the identity for want of a place.
    is_placeholder = np.array_equal(np.abs(mask_affine), np.eye(4)) and mask.shape == image.shape
    return None if is_placeholder and not _covers(mapping, image, mask) else mapping


def _zarr_mapping(image: Image, mask: Image) -> Array | None:
    """An OME-Zarr's labels may have been made on a coarser level, or on a part."""
    if mask.shape[-3:] == image.shape[-3:]:
        return None
    affines = []
    for each in (image, mask):
        if not isinstance(each.geometry, StageGeometry):
            return None
        count = spatial_axis_count(each)
        scale = np.array(each.geometry.scale[::-1][:count])
        corner = np.array(each.geometry.translation[::-1][:count])
        affine = np.eye(4)
        affine[range(count), range(count)] = scale
        affine[:count, 3] = corner + scale / 2
        affines.append(affine)
    if np.allclose(affines[0], affines[1]):  # Then the shapes should have been the same.
        return None
    mapping: Array = np.linalg.solve(affines[1], affines[0])
    return mapping


def _is_identity(to_mask: Array, image: Image) -> bool:
    corners = _corners(image)
    return bool(np.abs(corners @ to_mask.T - corners).max() < _MAX_SHIFT_IN_VOXELS)


def _corners(image: Image) -> Array:
    ends = [(0, size - 1) for size in _grid(image)]
    return np.array([(*corner, 1) for corner in itertools.product(*ends)])


def _covers(to_mask: Array, image: Image, mask: Image) -> bool:
    corners = np.rint(_corners(image) @ to_mask.T)
    return bool(((corners[:, :3] >= 0) & (corners[:, :3] < _grid(mask))).all())


def _grid(image: Image) -> Shape:
    """Return an image's number of columns, rows and slices."""
    return (*image.shape[::-1][: spatial_axis_count(image)], 1)[:3]


def _resampled(values: Array, mask: Image, image: Image, to_mask: Array) -> Array:
    """Take each voxel's nearest in the mask, for each time point."""
    grid = _grid(image)
    volumes = values.reshape(-1, *_grid(mask)[::-1])
    if len(volumes) * math.prod(grid) != math.prod(image.shape):
        raise FewshotError(
            f"The labels have shape {mask.shape}, but their image has shape {image.shape}: "
            "they differ in their number of time points."
        )
    placed = np.zeros((len(volumes), *grid[::-1]), values.dtype)
    is_outside = np.zeros(grid[::-1], bool)
    for number in range(grid[2]):
        (columns, rows, slices), is_outside[number] = _nearest_voxels(to_mask, grid, number, mask)
        placed[:, number] = volumes[:, slices, rows, columns]
    placed[:, is_outside] = 0
    if not is_outside.any():
        return placed.reshape(image.shape)
    unknown = np.broadcast_to(is_outside, placed.shape)
    return np.ma.masked_array(placed.reshape(image.shape), unknown.reshape(image.shape).copy())


def _nearest_voxels(
    to_mask: Array, grid: Shape, number: int, mask: Image
) -> tuple[list[Array], Mask]:
    """For one slice, return the mask's columns, rows and slices, and where it has none."""
    rows, columns = np.ogrid[: grid[1], : grid[0]]
    indices = []
    is_outside = np.zeros(grid[1::-1], bool)
    for (by_column, by_row, by_slice, offset), size in zip(to_mask, _grid(mask), strict=False):
        place = np.full((1, 1), by_slice * number + offset)
        # Unless the grids are at an angle, one of these drops out, and the rest is quick.
        if abs(by_column) * grid[0] > _MAX_SKEW_IN_VOXELS:
            place = place + by_column * columns
        if abs(by_row) * grid[1] > _MAX_SKEW_IN_VOXELS:
            place = place + by_row * rows
        nearest = np.rint(place).astype(int)
        is_outside |= (nearest < 0) | (nearest >= size)
        indices.append(nearest.clip(0, size - 1))
    return indices, is_outside


def _on_map(image: Image, mask: Image, path: Path) -> LazyArray:
    from napari_fewshot.io.warping import footprint, warped

    if footprint(image, image.plane().box, mask) is None:
        raise _apart(path)
    labels = _in_windows(warped(mask, image, path), path)
    return labels if math.prod(labels.shape) > MAX_PLANE_PIXELS else load(labels, (slice(None),))


def _in_windows(bands: LazyArray, path: Path) -> LazyArray:
    """Turn (rows, columns, bands) into labels as they are read."""

    def read(spans: Sequence[slice]) -> Array:
        pixels = load(bands, (*spans, slice(None)))
        is_unknown = np.ma.getmaskarray(pixels).all(axis=-1)
        values = colours_to_labels(np.ma.filled(pixels, 0))
        return np.ma.masked_array(values, is_unknown) if is_unknown.any() else values

    return from_windows(path, bands.shape[:2], bands.dtype, read)


def _with_bands(mask: Image, path: Path) -> LazyArray:
    if mask.channel_axis is not None:
        return mask.array

    def read(spans: Sequence[slice]) -> Array:
        return load(mask.array, tuple(spans[:2]))[..., None]

    return from_windows(path, (*mask.plane_shape, 1), mask.array.dtype, read)


def _by_shape(image: Image, values: Array, path: Path) -> LazyArray:
    """Forgive axes of length one, and a slide's mask that was exported at a lower resolution."""
    if [size for size in values.shape if size > 1] == [size for size in image.shape if size > 1]:
        return values.reshape(image.shape)
    if len(image.levels) == 1 or values.ndim != 2 or image.stack_shape:
        return values
    ratios = np.divide(image.shape, values.shape)
    has_same_proportions = np.ptp(ratios) <= ratios.max() * 2 / min(values.shape)
    if ratios.min() < _MIN_SHRINKING or not has_same_proportions:
        return values

    def read(spans: Sequence[slice]) -> Array:
        rows, columns = (
            ((np.array(steps_in(span)) + 0.5) / ratio).astype(int)
            for span, ratio in zip(spans, ratios, strict=True)
        )
        window: Array = values[rows][:, columns]
        return window

    return from_windows(path, image.shape, values.dtype, read)


def _apart(path: Path) -> FewshotError:
    return FewshotError(
        f"By their headers, {path.name} lies nowhere on its image. "
        "If they do belong together, save the mask with the image's geometry."
    )
