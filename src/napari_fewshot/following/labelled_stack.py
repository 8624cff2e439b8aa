"""The labelled planes that a segmenter keeps of a stack, and how it knows that stack again."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from napari_fewshot.core.arrays import Array, Labels, Mask, NamedArrays, PlaneShape, Shape
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Region
from napari_fewshot.features.view import View
from napari_fewshot.following.planes import Position

ARRAY_PREFIX = "stack "
"""Of the names of the arrays that hold labels. The rest of a saved segmenter's are its method's."""

_CHECKED_PLANES = 3


class LabelledPlane(NamedTuple):
    """One plane's entry in a saved segmenter, so this is a format."""

    position: Position
    array_name: str
    dtype: str
    is_complete: bool
    checksum: str | None
    """Of its picture. Only the first few planes have one."""

    def read(self, arrays: NamedArrays, shape: Shape) -> tuple[Labels, Mask]:
        """Return its labels, and where they are known."""
        content = zstd_decode(arrays[self.array_name].tobytes())
        stored = np.frombuffer(content, self.dtype).reshape(shape)
        return np.maximum(stored, 1) - 1, stored > 0


class LabelledStack(NamedTuple):
    """One stack's entry in a saved segmenter, so this is a format."""

    stack_shape: Shape
    plane_shape: PlaneShape
    """Upright, as the labels are kept."""
    planes: tuple[LabelledPlane, ...]

    def is_of(self, image: Image, view: View) -> bool:
        """Tell whether these labels belong to an image."""
        shapes = (image.stack_shape, view.turn(image).pair(image.plane_shape))
        return shapes == (self.stack_shape, self.plane_shape) and all(
            plane.checksum == _checksum(image.plane(image.in_order(plane.position)), view)
            for plane in self.planes
            if plane.checksum
        )


def keep_labels(
    references: Iterable[Reference], view: View
) -> tuple[dict[Image, LabelledStack], NamedArrays]:
    """Compress the labels of whole planes. Of two for one plane, the later lies on top."""
    planes: dict[Image, dict[Position, LabelledPlane]] = {}
    arrays: dict[str, Array] = {}
    for reference in references:
        image = reference.region.image
        kept = planes.setdefault(image, {})
        position = image.in_order(reference.region.position)
        turn = view.turn(image)
        labels, known = turn.apply(reference.labels), turn.apply(reference.known)
        if earlier := kept.get(position):
            earlier_labels, earlier_known = earlier.read(arrays, known.shape)
            labels = np.where(known, labels, earlier_labels)
            known = known | earlier_known
        dtype = np.min_scalar_type(int(labels.max()) + 1).newbyteorder("<")
        stored = np.where(known, labels.astype(dtype) + 1, 0).astype(dtype)
        name = earlier.array_name if earlier else f"{ARRAY_PREFIX}{len(arrays)}"
        content = zstd_encode(stored.tobytes())
        arrays[name] = np.frombuffer(content, np.uint8)
        is_checked = len(kept) < _CHECKED_PLANES or (earlier and earlier.checksum)
        checksum = _checksum(reference.region, view) if is_checked else None
        kept[position] = LabelledPlane(position, name, dtype.str, bool(known.all()), checksum)
    stacks = {
        image: LabelledStack(
            image.stack_shape, view.turn(image).pair(image.plane_shape), tuple(kept.values())
        )
        for image, kept in planes.items()
    }
    return stacks, arrays


def method_arrays(arrays: NamedArrays) -> NamedArrays:
    """Leave the stacks' labels out of a segmenter's arrays."""
    return {name: array for name, array in arrays.items() if not name.startswith(ARRAY_PREFIX)}


def _checksum(plane: Region, view: View) -> str:
    """Hash where a plane grows brighter, which is the same in any number type and units."""
    pixels = view.turn(plane.image).apply(np.asarray(view.pixels(plane)))
    rises = pixels[:, 1:] > pixels[:, :-1]
    return hashlib.sha256(np.packbits(rises).tobytes()).hexdigest()
