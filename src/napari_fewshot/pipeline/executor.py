"""Where tasks are carried out. This process is one such place, and a cluster is another."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.region import BLOCK_SIDE
from napari_fewshot.pipeline.follower import Followed, follow
from napari_fewshot.pipeline.predictor import TILE_CACHE_BYTES, Predictor, Task, TileCache, Viewing
from napari_fewshot.pipeline.tile_choice import choose_viewing

_BYTES_OF_A_CLASS_IN_A_TILE = 4 * 448**2


class TaskSize(NamedTuple):
    """How much an executor likes to get at once."""

    regions: int
    swath: int
    """A tiled plane's blocks come in vertical swaths this many blocks wide."""


SQUARE_OF_BLOCKS = TaskSize(regions=16, swath=4)
"""For tasks that share no memory. A square has the fewest tiles in common with its neighbours."""


class Executor(Protocol):
    """Something that has a predictor, and carries out tasks with it."""

    predictor: Predictor

    @property
    def images_at_once(self) -> int:
        """How many images it takes to keep it busy."""

    def viewing(self, image: Image) -> Viewing:
        """Choose an image's tiles and its contrast."""

    def follow(self, image: Image, viewing: Viewing) -> Followed | None:
        """Follow structures through a stack. None if its planes are to be seen one by one."""

    def task_size(self, tile_shape: PlaneShape | None) -> TaskSize:
        """Say how large the tasks for such tiles should be."""

    def run(self, tasks: Iterable[Task]) -> Iterator[Prediction]:
        """Yield the prediction of each region of each task, in order."""


class InProcess:
    """Carries out tasks on the calling thread, taking each only when the last is done."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    @property
    def images_at_once(self) -> int:
        """Two on a GPU, which has one image while the other is read or written."""
        # On a CPU, PyTorch is a third slower once two threads have used it: OpenMP then has
        # more threads than cores, and stops spinning.
        return 1 if self.predictor.device.torch_device.type == "cpu" else 2

    def viewing(self, image: Image) -> Viewing:
        """Choose an image's tiles and its contrast."""
        return choose_viewing(self.predictor, image)

    def follow(self, image: Image, viewing: Viewing) -> Followed | None:
        """Prepare to follow structures through a stack, as far as its planes are asked for."""
        return follow(self.predictor, image, viewing)

    def task_size(self, tile_shape: PlaneShape | None) -> TaskSize:
        """Return a batch of planes, or one block in swaths that the cache holds a row of."""
        if tile_shape is None:
            return TaskSize(self.predictor.device.batch_size, swath=1)
        # A quarter more, for the overlap, and two rows that reach past the block.
        tiles_down = 1.25 * BLOCK_SIDE / tile_shape[0] + 2
        tiles_across = 1.25 * BLOCK_SIDE / tile_shape[1]
        tile_bytes = _BYTES_OF_A_CLASS_IN_A_TILE * len(self.predictor.header.classes)
        swath = math.floor(TILE_CACHE_BYTES / (tiles_down * tiles_across * tile_bytes))
        return TaskSize(1, max(swath, 1))

    def run(self, tasks: Iterable[Task]) -> Iterator[Prediction]:
        """Yield the prediction of each region of each task, in order."""
        cache = TileCache()
        for task in tasks:
            yield from self.predictor.predict(task, cache)
