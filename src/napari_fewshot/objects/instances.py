"""Split the labels of one plane into numbered objects."""

from collections.abc import Iterator

import numpy as np

from napari_fewshot.core.arrays import Array, Labels, Mask
from napari_fewshot.core.labels import classes_in

_MAX_NECK_RATIO = 0.9
"""Two bulges are two objects where their neck is narrower than this share of the smaller one."""
_MIN_SIDE_TO_SPLIT = 5
_WORKING_RADIUS = 20
"""A thicker component is subsampled to about this radius, at which its necks still show."""
_DISTANCE_SIGMA = 1
_EIGHT_CONNECTED = np.ones((3, 3), bool)


def split_classes(labels: Labels) -> tuple[Labels, list[int]]:
    """Number the objects of all classes from 1. Also return each object's label."""
    objects = np.zeros(labels.shape, np.uint32)
    object_labels: list[int] = []
    for label, box in _class_boxes(labels):
        mask = labels[box] == label
        owners = split_objects(mask)[mask]
        objects[box][mask] = owners + len(object_labels)
        object_labels += [label] * int(owners.max())
    return objects, object_labels


def split_objects(mask: Mask) -> Labels:
    """Number a mask's objects from 1, and separate those that touch by a watershed.

    Every pixel of the mask belongs to an object. No size is needed, as only ratios count.
    """
    from scipy import ndimage

    components, _ = ndimage.label(mask, _EIGHT_CONNECTED)
    objects: Labels = np.zeros_like(components)
    count = 0
    for number, box in enumerate(ndimage.find_objects(components), start=1):
        component = components[box] == number
        parts = _split_component(component)
        if parts is None:
            count += 1
            objects[box][component] = count
        else:
            objects[box][component] = count + parts
            count += int(parts.max())
    return objects


def _class_boxes(labels: Labels) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """Yield each label of a plane with its bounding box."""
    from scipy.ndimage import find_objects

    if labels.dtype.itemsize <= 2:
        boxes = enumerate(find_objects(labels), start=1)
        return ((label, box) for label, box in boxes if box)
    # find_objects makes an entry for every value up to the highest, which may be in the billions.
    classes = classes_in([labels])
    ranks = np.searchsorted([0, *classes], labels)
    return zip(classes, find_objects(ranks), strict=True)


def _split_component(component: Mask) -> Labels | None:
    """Return the part, from 1, that each pixel of a component is in, or None if it stays whole."""
    if min(component.shape) < _MIN_SIDE_TO_SPLIT:
        return None
    step = max(int(_radius(component) / _WORKING_RADIUS), 1)
    basins = _watershed_basins(component[::step, ::step])
    if basins is None:
        return None
    from scipy import ndimage

    # Subsampling loses the pixels along the outline, which join the nearest basin.
    nearest = ndimage.distance_transform_edt(
        basins == 0, return_distances=False, return_indices=True
    )
    enlarged = basins[tuple(nearest)].repeat(step, axis=0).repeat(step, axis=1)
    height, width = component.shape
    parts: Labels = enlarged[:height, :width][component]
    without_gaps: Labels = np.cumsum(np.bincount(parts) > 0)
    return without_gaps[parts]


def _radius(component: Mask) -> float:
    """Estimate how thick a component is, from its area and its outline."""
    outline = np.count_nonzero(np.diff(component, axis=0, prepend=False))
    outline += np.count_nonzero(np.diff(component, axis=1, prepend=False))
    return float(2 * np.count_nonzero(component) / outline)


def _watershed_basins(component: Mask) -> Labels | None:
    """Grow a basin from each bulge of a component. Return None if it has only one."""
    from scipy import ndimage

    padded = np.pad(component, 1)
    distance: Array = ndimage.distance_transform_edt(padded)
    distance = ndimage.gaussian_filter(distance, _DISTANCE_SIGMA)
    is_peak = (ndimage.maximum_filter(distance, size=3) == distance) & (distance > 0)
    if np.count_nonzero(is_peak) < 2:
        return None
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    # Peaks that only a shallow dip separates become one plateau.
    levelled = reconstruction(distance * _MAX_NECK_RATIO, distance)
    markers, count = ndimage.label(local_maxima(levelled), _EIGHT_CONNECTED)
    if count < 2:
        return None
    basins: Labels = watershed(-distance, markers, mask=padded, connectivity=2)[1:-1, 1:-1]
    return basins if basins.any() else None
