"""Carry out tasks on a dask.distributed cluster. Its workers read the images' files themselves."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self
from uuid import uuid4

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.core.image import Image
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.features.cache import without_caching
from napari_fewshot.pipeline.executor import SQUARE_OF_BLOCKS, InProcess, TaskSize
from napari_fewshot.pipeline.follower import Followed, follow_to_the_end
from napari_fewshot.pipeline.predictor import Predictor, Task, Viewing
from napari_fewshot.pipeline.stack_labels import can_be_followed

_PLANES_IN_A_TASK = 8
_MIN_TASKS_AT_ONCE = 4
_CONNECT_SECONDS = 10
_CANCEL_CHECK_SECONDS = 0.5


class _PredictorPlugin(WorkerPlugin):
    """Carries a predictor to the workers.

    The scheduler gives a plugin to each worker once, also to those that join later.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor


class Cluster:
    """An executor on the workers of a scheduler. Use it in a `with` block."""

    def __init__(self, predictor: Predictor, address: str) -> None:
        self.predictor = predictor
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FewshotError(
                f"Cannot reach the scheduler at {address}: {one_line(error)}"
            ) from error
        self._name = f"fewshot-{uuid4().hex}"
        try:
            self._client.register_plugin(_PredictorPlugin(predictor), name=self._name)
        except Exception as error:  # Whatever a worker raised while it loaded the segmenter.
            self._client.close()
            raise FewshotError(f"A worker cannot load the segmenter: {one_line(error)}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
        finally:
            self._client.close()

    @property
    def images_at_once(self) -> int:
        """Two for each worker."""
        return max(2 * len(self._client.nthreads()), _MIN_TASKS_AT_ONCE)

    def viewing(self, image: Image) -> Viewing:
        """Have a worker choose an image's tiles and its contrast."""
        future = self._client.submit(_choose_viewing, self._name, image, pure=False)
        viewing: Viewing = _result(future)
        return viewing

    def follow(self, image: Image, viewing: Viewing) -> Followed | None:
        """Have one worker follow structures through a stack, as each step needs the last."""
        if not (self.predictor.header.structures and can_be_followed(image)):
            return None
        future = self._client.submit(_follow, self._name, image, viewing, pure=False)
        followed: Followed | None = _result(future)
        return followed

    def task_size(self, tile_shape: PlaneShape | None) -> TaskSize:
        """Return a few planes, or a square of blocks."""
        return SQUARE_OF_BLOCKS if tile_shape else TaskSize(_PLANES_IN_A_TASK, swath=1)

    def run(self, tasks: Iterable[Task]) -> Iterator[Prediction]:
        """Yield the prediction of each region of each task, in order."""
        running: deque[tuple[Task, Future]] = deque()
        at_once = self.images_at_once
        for task in tasks:
            running.append((task, self._client.submit(_run, self._name, task, pure=False)))
            if len(running) >= at_once:
                yield from _predictions(*running.popleft())
        while running:
            yield from _predictions(*running.popleft())


def _predictions(task: Task, future: Future) -> Iterator[Prediction]:
    """Wait for a task. What comes back names a copy of its image, so put our own in its place."""
    for region, prediction in zip(task.regions, _result(future), strict=True):
        yield replace(prediction, region=region)


def _result(future: Future) -> Any:
    while True:
        raise_if_cancelled()
        try:
            return future.result(timeout=_CANCEL_CHECK_SECONDS)
        except TimeoutError:
            continue
        except KilledWorker as error:
            raise FewshotError("several workers died on it, perhaps for lack of memory.") from error


def _executor_on_worker(name: str) -> InProcess:
    return InProcess(get_worker().plugins[name].predictor)


def _choose_viewing(name: str, image: Image) -> Viewing:
    with without_caching():
        return _executor_on_worker(name).viewing(image)


def _follow(name: str, image: Image, viewing: Viewing) -> Followed | None:
    return follow_to_the_end(_executor_on_worker(name).predictor, image, viewing)


def _run(name: str, task: Task) -> list[Prediction]:
    with without_caching():
        return list(_executor_on_worker(name).run([task]))
