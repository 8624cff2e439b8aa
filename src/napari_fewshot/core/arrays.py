"""Names for the kinds of array that the package passes around, and their gaps."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array whose number type is the user's."""
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Labels = NDArray[np.integer[Any]]
"""0 for background, and a positive value for each class or object."""
RGBImage = NDArray[np.uint8]
"""(height, width, 3)"""
NamedArrays = Mapping[str, Array]
Index = tuple[int | slice, ...]
Shape = tuple[int, ...]
PlaneShape = tuple[int, int]
"""(height, width)"""


class LazyArray(Protocol):
    """Anything with NumPy's indexing, such as a dask array. Only what is indexed is read."""

    @property
    def shape(self) -> Shape:
        """The size of each axis."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The number type."""

    def __getitem__(self, index: Any, /) -> Any: ...


def border_of(plane: Array) -> Array:
    """List the pixels along a plane's four sides."""
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Join arrays along an axis, and keep any masks."""
    if any(np.ma.is_masked(array) for array in arrays):
        masked: Array = np.ma.concatenate(arrays, axis)  # type: ignore[no-untyped-call]
        return masked
    return np.concatenate(arrays, axis)


def has_data(pixels: Array) -> Mask:
    """Tell which values are finite and not masked as no-data."""
    return np.asarray(np.isfinite(np.asarray(pixels)) & ~np.ma.getmaskarray(pixels))
