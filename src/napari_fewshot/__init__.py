"""Label one or a few images and get the rest segmented."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_fewshot.core.errors import CancelledError, FewshotError
from napari_fewshot.core.progress import Progress, watch

if TYPE_CHECKING:
    from napari_fewshot.batch.measuring import measure
    from napari_fewshot.batch.run import segment_files
    from napari_fewshot.segmenter import Segmenter, fit, load

__all__ = [
    "CancelledError",
    "FewshotError",
    "Progress",
    "Segmenter",
    "fit",
    "load",
    "measure",
    "segment_files",
    "watch",
]

_HOMES = {"measure": "batch.measuring", "segment_files": "batch.run"}


def __getattr__(name: str) -> Any:
    # napari imports this package at every start, so the numerics wait until they are asked for.
    if name in __all__:
        return getattr(import_module(f"napari_fewshot.{_HOMES.get(name, 'segmenter')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
