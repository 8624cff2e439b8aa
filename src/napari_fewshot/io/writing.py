"""Write labels in the format that a file's suffix names, with their image's geometry."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_fewshot.core.arrays import Index, LazyArray, Shape
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.formats import format_module, named_suffix

MASK_SUFFIXES = (".tif", ".tiff", ".png", ".nii", ".nii.gz", ".nrrd", ".zarr")
SOFTWARE = "napari-fewshot"
STRIP_HEIGHT = 512


def write_labels(path: Path, labels: LazyArray, image: Image | None = None) -> None:
    """Write labels whole or not at all. Of `image`, only the geometry reaches the file."""
    with replacing(path) as draft:
        draft_labels(draft, labels, image)


def draft_labels(draft: Path, labels: LazyArray, image: Image | None = None) -> None:
    """Write labels straight to a path, for a caller that then moves it into place."""
    suffix = named_suffix(draft)
    if suffix is None or suffix not in MASK_SUFFIXES:
        raise FewshotError(f"Labels can be saved as {', '.join(MASK_SUFFIXES)}.")
    format_module(suffix).write(draft, labels, image)


def strips(shape: Shape) -> Iterator[Index]:
    """Yield indices that cover an array in order, a few rows at a time."""
    for position in np.ndindex(*shape[:-2]):
        for top in range(0, shape[-2], STRIP_HEIGHT):
            raise_if_cancelled()
            yield (*position, slice(top, min(top + STRIP_HEIGHT, shape[-2])))
