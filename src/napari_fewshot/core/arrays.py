"""Names for the kinds of array that the package passes around."""

from collections.abc import Mapping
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
Shape = tuple[int, ...]
PlaneShape = tuple[int, int]
"""(height, width)"""


class LazyArray(Protocol):
    """Anything with NumPy's indexing, such as a dask or zarr array. Only what is indexed is read."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Any, /) -> Any: ...
