"""Split a body of touching objects in 3D, at the necks between them."""

import math
from collections.abc import Iterator

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask
from napari_fewshot.objects.bodies import Body
from napari_fewshot.objects.layout import Steps
from napari_fewshot.objects.typical import TypicalObject, roundness

_MAX_NECK_RATIO = 0.95
"""Two bulges are two objects where their neck is narrower than this share of the smaller one."""
_MAX_NECK_RATIO_OF_RODS = 0.8
"""A rod's width wavers along its length, so only a deeper neck parts two."""
_MIN_ROD_ELONGATION = 2.5
_MIN_PART = 0.5
"""As a share of a typical object's volume. A smaller bulge stays with its neighbour."""
_MIN_PART_ROUNDNESS = 0.92
"""Where objects are few, less round parts are the lobes of one."""
_SMOOTHING = 0.15
"""In typical radii."""
_WORKING_RADIUS = 8
"""In voxels. Thicker objects are subsampled to about this, at which their necks still show."""
_MAX_WORKING_VOXELS = 8_000_000
_MIN_SLAB_DEPTH = 16
"""In typical radii, so that an object which starts in a slab's first half ends within it."""


def split_body(body: Body, typical: TypicalObject, steps: Steps) -> list[Body]:
    """Return the objects that a body is made of. Together they have all of its voxels."""
    min_voxels = _MIN_PART * typical.voxels(steps, body.depth)
    if body.voxels < 2 * min_voxels:
        return [body]
    voxels_in_a_plane = body.box.area / math.prod(_strides(typical, steps))
    slab_depth = int(_MAX_WORKING_VOXELS / voxels_in_a_plane)
    if body.depth > slab_depth and not typical.is_crowded:
        return [body]  # Far too large to be a few objects of this size.
    slab_depth = max(slab_depth, math.ceil(_MIN_SLAB_DEPTH * typical.radius / steps[0]), 2)
    return list(_split_in_slabs(body, slab_depth, typical, steps, min_voxels))


def _split_in_slabs(
    body: Body, slab_depth: int, typical: TypicalObject, steps: Steps, min_voxels: float
) -> Iterator[Body]:
    """Take objects off a body from its first plane on, so that a deep clump fits in memory."""
    from scipy.ndimage import find_objects

    remaining = body.mask()
    advance = slab_depth // 2
    for start in range(0, body.depth, advance):
        slab = remaining[start : start + slab_depth]
        is_last = start + slab_depth >= body.depth
        parts = _split_mask(slab, typical, steps, min_voxels)
        for number, box in enumerate(find_objects(parts), start=1):
            if box and (is_last or box[0].start < advance):
                part = parts[box] == number
                slab[box][part] = False
                corner = np.add(body.corner, [start + box[0].start, box[1].start, box[2].start])
                yield Body.of(body.label, part, corner.tolist())
        if is_last:
            return


def _strides(typical: TypicalObject, steps: Steps) -> list[int]:
    return [max(int(typical.radius / _WORKING_RADIUS / step), 1) for step in steps]


def _split_mask(mask: Mask, typical: TypicalObject, steps: Steps, min_voxels: float) -> Labels:
    """Return the part, from 1, that each voxel of a mask is in."""
    from scipy import ndimage
    from skimage.morphology import local_maxima
    from skimage.segmentation import watershed

    whole = mask.astype(np.uint8)
    strides = _strides(typical, steps)
    coarse = mask[tuple(slice(None, None, stride) for stride in strides)]
    if not coarse.any():
        return whole
    coarse_steps = np.multiply(steps, strides)
    thickness = _thickness(coarse, coarse_steps, _SMOOTHING * typical.radius)
    peaks, count = ndimage.label(local_maxima(thickness) & coarse, np.ones((3, 3, 3)))
    if count < 2:
        return whole
    basins = watershed(-thickness, peaks, mask=coarse)
    is_rod = typical.elongation(steps) >= _MIN_ROD_ELONGATION
    max_neck = _MAX_NECK_RATIO_OF_RODS if is_rod else _MAX_NECK_RATIO
    parts = _merge_basins(basins, thickness, max_neck, min_voxels / math.prod(strides))
    if parts.max() < 2 or not (typical.is_crowded or _are_round(parts)):
        return whole

    # Voxels that no basin reached, or that subsampling left out, join the nearest part.
    nearest = ndimage.distance_transform_edt(
        parts == 0, coarse_steps, return_distances=False, return_indices=True
    )
    on_coarse = (
        np.arange(size) // stride for size, stride in zip(mask.shape, strides, strict=True)
    )
    enlarged: Labels = parts[tuple(nearest)][np.ix_(*on_coarse)]
    enlarged[~mask] = 0
    return enlarged


def _thickness(mask: Mask, steps: Array, sigma: float) -> Array:
    """Return how far each voxel lies inside a mask, smoothed."""
    from scipy import ndimage

    padded = np.pad(mask, 1)
    distance = ndimage.distance_transform_edt(padded, steps)
    # In flat objects the nearest edge is above or below, which hides the necks between them.
    for in_3d, plane in zip(distance, padded, strict=True):
        in_3d += ndimage.distance_transform_edt(plane, steps[1:])
    smoothed: Array = ndimage.gaussian_filter(distance, sigma / steps)[1:-1, 1:-1, 1:-1] * mask
    return smoothed


def _merge_basins(basins: Labels, thickness: Array, max_neck: float, min_voxels: float) -> Labels:
    """Merge basins that no neck separates, and then those that are too small. Number the rest."""
    from scipy.cluster.hierarchy import DisjointSet

    voxels = np.bincount(basins.ravel())
    peaks = np.zeros(len(voxels))
    np.maximum.at(peaks, basins.ravel(), thickness.ravel())
    groups = DisjointSet(range(len(voxels)))

    def merge(first: int, second: int) -> None:
        groups.merge(first, second)
        voxels[groups[first]] = voxels[first] + voxels[second]
        peaks[groups[first]] = max(peaks[first], peaks[second])

    necks = _necks(basins, thickness)
    for pair, width in necks.items():
        first, second = (groups[basin] for basin in pair)
        if first != second and width > max_neck * min(peaks[first], peaks[second]):
            merge(first, second)
    for pair in necks:
        first, second = (groups[basin] for basin in pair)
        if first != second and min(voxels[first], voxels[second]) < min_voxels:
            merge(first, second)
    roots = np.array([groups[basin] for basin in range(len(voxels))])
    # A small basin that touches the rest only at a corner has no neck. It is left to the nearest.
    roots[voxels[roots] < min_voxels] = 0
    numbers = np.unique(roots, return_inverse=True)[1].astype(np.int32)
    parts: Labels = numbers[basins]
    return parts


def _necks(basins: Labels, thickness: Array) -> dict[tuple[int, int], float]:
    """Return the thickness where each two basins meet, the widest neck first."""
    pairs = []
    widths = []
    for axis in range(basins.ndim):
        along = np.moveaxis(basins, axis, 0)
        values = np.moveaxis(thickness, axis, 0)
        meet = (along[:-1] != along[1:]) & (along[:-1] > 0) & (along[1:] > 0)
        pairs.append(np.sort([along[:-1][meet], along[1:][meet]], axis=0).T)
        widths.append(np.minimum(values[:-1][meet], values[1:][meet]))
    all_widths = np.concatenate(widths)
    order = np.argsort(-all_widths, kind="stable")
    necks: dict[tuple[int, int], float] = {}
    for pair, width in zip(np.vstack(pairs)[order].tolist(), all_widths[order], strict=True):
        necks.setdefault(tuple(pair), width)
    return necks


def _are_round(parts: Labels) -> bool:
    from scipy.ndimage import find_objects

    masks = [parts[box] == number for number, box in enumerate(find_objects(parts), start=1)]
    mean = np.average(list(map(roundness, masks)), weights=list(map(np.count_nonzero, masks)))
    return bool(mean >= _MIN_PART_ROUNDNESS)
