"""One run on a worker thread. It sees arrays only, and speaks to the window through signals."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.qt.threading import create_worker
from qtpy.QtCore import QObject, Signal

from napari_fewshot.errors import CancelledError, FewshotError, one_line
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.progress import report, watch
from napari_fewshot.segmenter import PlaneResult, Segmenter


@dataclass
class Target:
    planes: Planes
    painted: Any | None
    """The labels, if this image is also a reference. Its painted planes are copied rather than predicted."""
    is_wanted: bool = True


class Job(QObject):
    progressed = Signal(object)
    fitted = Signal(object)
    plane_done = Signal(object)
    ended = Signal(str)

    def __init__(self, make_segmenter: Callable[[], Segmenter], targets: Sequence[Target]) -> None:
        super().__init__()
        self._make_segmenter, self._targets = make_segmenter, targets
        self._planes_done = 0
        self._ending = ""
        self._is_cancelled = self._finishes_early = False
        self._worker = create_worker(self._work, _start_thread=False)
        self._worker.finished.connect(self._on_finished)

    def start(self) -> None:
        self._worker.start()

    def cancel(self) -> None:
        # Not the worker's own quit(): one that has not started yet would never say that it has finished.
        self._is_cancelled = True

    def finish_early(self) -> None:
        self._finishes_early = True

    def _should_stop(self) -> bool:
        # napari asks its workers to quit when its window closes.
        return self._is_cancelled or self._worker.abort_requested

    def _on_finished(self) -> None:
        self.ended.emit(self._ending)

    def _work(self) -> None:
        try:
            with watch(self.progressed.emit, cancelled=self._should_stop, finish_early=lambda: self._finishes_early):
                self._segment()
        except CancelledError:
            self._ending = f"Cancelled after {_count(self._planes_done)}."
        except FewshotError as error:
            self._ending = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The run failed")
            self._ending = f"The run failed with {type(error).__name__}: {one_line(error)}"
        else:
            self._ending = f"Done: {_count(self._planes_done)} segmented." if self._targets else "Loaded."

    def _segment(self) -> None:
        segmenter = self._make_segmenter()
        self.fitted.emit(segmenter)
        work: list[tuple[int, Index]] = []
        for number, target in enumerate(self._targets):
            for index in target.planes.indices():
                if target.painted is not None and (painted := np.asarray(target.painted[index])).any():
                    self.plane_done.emit(PlaneResult(number, index, painted))
                else:
                    work.append((number, index))

        report("Segmenting", 0, len(work))
        wanted = ((number, index) for number, index in work if self._targets[number].is_wanted)
        for result in segmenter.predict_planes([target.planes for target in self._targets], wanted):
            self._planes_done += 1
            self.plane_done.emit(result)
            report("Segmenting", self._planes_done, len(work))


def _count(planes: int) -> str:
    return "1 plane" if planes == 1 else f"{planes} planes"
