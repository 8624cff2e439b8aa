from .batch.measuring import measure
from .batch.outcome import Outcome
from .batch.run import segment_files
from .core.errors import CancelledError, FewshotError
from .core.progress import Progress, watch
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
    "segment_files",
    "watch",
]
