"""Work on a worker thread. It sees arrays only, and speaks to the window through signals."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from napari.qt.threading import create_worker
from qtpy.QtCore import QObject, Signal

from napari_fewshot.core.errors import CancelledError, FewshotError, one_line
from napari_fewshot.core.progress import watch


class Job(QObject):
    progressed = Signal(object)
    yielded = Signal(object)
    ended = Signal()

    def __init__(self, work: Callable[[], Iterable[object]]) -> None:
        super().__init__()
        self._work = work
        self.error: str | None = None
        self.is_cancelled = self._finishes_early = False
        self._worker = create_worker(self._run_in_own_thread, _start_thread=False)
        self._worker.finished.connect(self.ended)

    def start(self) -> None:
        self._worker.start()

    def cancel(self) -> None:
        # Not the worker's own quit(): one that has not started yet would never say that it has finished.
        self.is_cancelled = True

    def finish_early(self) -> None:
        self._finishes_early = True

    def _should_stop(self) -> bool:
        # napari asks its workers to quit when its window closes.
        return self.is_cancelled or self._worker.abort_requested

    def _run_in_own_thread(self) -> None:
        """OpenMP keeps its threads until their owner ends. Qt's stay, and two such sets slow PyTorch by a third."""
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._run)

    def _run(self) -> None:
        try:
            with watch(
                self.progressed.emit,
                cancelled=self._should_stop,
                finish_early=lambda: self._finishes_early,
            ):
                for item in self._work():
                    self.yielded.emit(item)
        except CancelledError:
            self.is_cancelled = True
        except FewshotError as error:
            self.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The run failed")
            self.error = f"The run failed with {type(error).__name__}: {one_line(error)}"
