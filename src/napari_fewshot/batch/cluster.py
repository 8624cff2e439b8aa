"""Segment pieces on a dask.distributed cluster. Its workers read the inputs; only this process writes."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from napari_fewshot.batch.ledger import version
from napari_fewshot.batch.pieces import Piece, segment_part
from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.features.cache import without_caching
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.tiles import Tile
from napari_fewshot.io.reading import read_image
from napari_fewshot.segmenter import Segmenter

_PLANES_IN_A_TASK = 8
_TILE_ROWS_IN_A_TASK = 6  # Two tasks both compute the row of tiles that they share.


class _Holder(WorkerPlugin):
    """The scheduler gives a plugin to each worker once, also to those that join or restart later."""

    def __init__(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter


class Cluster:
    def __init__(self, segmenter: Segmenter, address: str) -> None:
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FewshotError(
                f"Cannot reach the scheduler at {address}: {one_line(error)}"
            ) from error
        self._name = f"fewshot-{uuid4().hex}"
        try:
            self._client.register_plugin(_Holder(segmenter), name=self._name)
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
    def files_at_once(self) -> int:
        return max(2 * len(self._client.nthreads()), 4)

    def tile_for(self, source: Path, _planes: Planes) -> Tile | None:
        tile: Tile | None = self._wait(
            self._submit(_choose_tile, source.resolve(), version(source))
        )
        return tile

    def pieces(self, source: Path, planes: Planes, tile: Tile | None) -> Iterator[Piece]:
        running: deque[Any] = deque()
        file, most = (source.resolve(), version(source)), self.files_at_once
        for indices, rows in _parts(planes, tile):
            running.append(self._submit(_segment, *file, tile, indices, rows))
            if len(running) >= most:
                yield from self._wait(running.popleft())
        while running:
            yield from self._wait(running.popleft())

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, self._name, *arguments, pure=False)

    def _wait(self, future: Any) -> Any:
        while True:
            raise_if_cancelled()
            try:
                return future.result(timeout=0.5)
            except TimeoutError:
                continue
            except KilledWorker as error:
                raise FewshotError(
                    "several workers died on it, perhaps for lack of memory."
                ) from error


def _parts(planes: Planes, tile: Tile | None) -> Iterator[tuple[list[Index], range]]:
    height, indices = planes.plane_shape[0], planes.indices()
    step = tile[0] * _TILE_ROWS_IN_A_TASK if tile else height
    while some := list(islice(indices, 1 if tile else _PLANES_IN_A_TASK)):
        yield from ((some, range(top, min(top + step, height))) for top in range(0, height, step))


@lru_cache(2)
def _read(source: Path, _version: str) -> Planes:
    return read_image(source)


def _segmenter(name: str) -> Segmenter:
    holder: Any = get_worker().plugins[name]
    segmenter: Segmenter = holder.segmenter
    return segmenter


def _choose_tile(name: str, source: Path, file_version: str) -> Tile | None:
    with without_caching():
        return _segmenter(name).predictor.tile_for(_read(source, file_version))


def _segment(
    name: str, source: Path, file_version: str, tile: Tile | None, indices: list[Index], rows: range
) -> Any:
    with without_caching():
        return list(
            segment_part(_segmenter(name), _read(source, file_version), tile, indices, rows)
        )
