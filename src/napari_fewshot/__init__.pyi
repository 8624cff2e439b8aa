from .batch.measuring import measure
from .batch.outcome import Outcome
from .batch.run import segment_files
from .core.errors import CancelledError, FewshotError
from .core.progress import Progress, watch
from .gui.reader import open_in_napari
from .pipeline.fitting import fit, load
from .pipeline.segmenter import Segmenter

__all__ = [
    "CancelledError",
    "FewshotError",
    "Outcome",
    "Progress",
    "Segmenter",
    "fit",
    "load",
    "measure",
    "open_in_napari",
    "segment_files",
    "watch",
]
