"""Arrays that stay in their files until they are indexed."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from napari_fewshot.core.arrays import Array, Index, LazyArray, Shape
from napari_fewshot.core.errors import CancelledError, FewshotError, not_installed, one_line
from napari_fewshot.core.region import load


class FileArray:
    """An array that is read from its file as it is indexed, and names the file if that fails."""

    def __init__(
        self, path: Path, shape: Shape, dtype: DTypeLike, read: Callable[[Index], Array]
    ) -> None:
        """`read` gets a number or a slice with explicit bounds for every axis."""
        self.shape = tuple(shape)
        self.ndim = len(shape)
        self.dtype = np.dtype(dtype)
        self._path = path
        self._read = read

    def __getitem__(self, index: Index | int | slice) -> Array:
        with reading(self._path):
            return self._read(full_index(index, self.shape))


def thinned(path: Path, array: LazyArray, axes: Collection[int], step: int) -> FileArray:
    """Return a pyramid level that has every `step`th pixel along some axes."""

    def read(index: Index) -> Array:
        finer = list(index)
        for axis in axes:
            part = index[axis]
            if isinstance(part, slice):
                finer[axis] = slice(part.start * step, part.stop * step, part.step * step)
            else:
                finer[axis] = part * step
        return load(array, tuple(finer))

    shape = tuple(
        math.ceil(size / step) if axis in axes else size for axis, size in enumerate(array.shape)
    )
    return FileArray(path, shape, array.dtype, read)


def stacked(path: Path, arrays: Sequence[LazyArray]) -> FileArray:
    """Join arrays of one shape along a new first axis."""

    def read(index: Index) -> Array:
        number, *rest = index
        if isinstance(number, slice):
            return np.stack([load(array, tuple(rest)) for array in arrays[number]])
        return load(arrays[number], tuple(rest))

    return FileArray(path, (len(arrays), *arrays[0].shape), arrays[0].dtype, read)


def from_windows(
    path: Path, shape: Shape, dtype: DTypeLike, read: Callable[[Sequence[slice]], Array]
) -> FileArray:
    """Make an array from a function that takes only slices, one for each axis."""

    def read_any(index: Index) -> Array:
        spans = [part if isinstance(part, slice) else slice(part, part + 1, 1) for part in index]
        return read(spans)[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]

    return FileArray(path, shape, dtype, read_any)


def steps_in(span: slice) -> range:
    """List the indices of a slice that has explicit bounds."""
    return range(span.start, span.stop, span.step)


def full_index(index: Index | int | slice, shape: Shape) -> Index:
    """Spell out an index: a part for every axis, and slices with their bounds and step."""
    parts = index if isinstance(index, tuple) else (index,)
    parts += (slice(None),) * (len(shape) - len(parts))
    return tuple(
        slice(*part.indices(size)) if isinstance(part, slice) else range(size)[part]
        for part, size in zip(parts, shape, strict=True)
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any error inside the block into one that names the file being read."""
    try:
        yield
    except CancelledError:
        raise
    except ModuleNotFoundError as error:
        missing = not_installed(str(error.name), "its format")
        raise FewshotError(f"Cannot read {path}: {missing}") from None
    except Exception as error:  # Decoders raise nearly anything on a damaged file.
        if str(error).startswith(f"Cannot read {path}"):
            raise
        raise FewshotError(f"Cannot read {path}: {one_line(error)}") from error
