"""What a format's reader gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_fewshot.core.errors import CancelledError, FewshotError, one_line
from napari_fewshot.images.axes import Planes

LARGEST_READ_AT_ONCE = 32 * 2**20
"""In bytes, where a format can also be read in windows."""


@dataclass(frozen=True)
class ImageFile:
    planes: Planes
    result_suffix: str
    write_result: Callable[[Path, Any], None]
    """Writes labels of this image's shape, from an array that may be lazy, with its geometry and nothing else."""
    is_georeferenced: bool = False
    left_out: str | None = None
    """What the file holds that is not in `planes`, if the user would miss it."""


class Windows:
    """An array that is read from its file as it is indexed, and names that file when it cannot be."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: Any, read: Callable[[Any], Any]
    ) -> None:
        self._path, self._read = path, read
        self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)

    def __getitem__(self, index: Any) -> Any:
        with naming(self._path):
            return self._read(index)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        raise
    except Exception as error:  # Decoders raise nearly anything on a damaged file.
        if str(error).startswith(f"Cannot read {path}"):
            raise
        raise FewshotError(f"Cannot read {path}: {one_line(error)}") from error
