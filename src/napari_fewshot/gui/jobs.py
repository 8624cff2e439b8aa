"""Run a job queue on napari's worker threads, and pass its signals on as Qt's."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from napari.qt.threading import WorkerBase, create_worker
from qtpy.QtCore import QObject, Qt, Signal

from napari_fewshot.core.progress import Progress
from napari_fewshot.session.jobs import JobQueue


class QtJobs(QObject):
    """A job queue on napari's worker threads, with Qt signals.

    Widgets connect to these signals, as Qt disconnects them when a widget is deleted.
    """

    progressed = Signal(object)
    said = Signal(str)
    busy_changed = Signal()
    _delivered = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._worker: WorkerBase | None = None
        self._delivered.connect(self._call, Qt.ConnectionType.QueuedConnection)
        self.queue = JobQueue(self)
        self.queue.progressed.connect(self._on_progress)
        self.queue.said.connect(self._on_said)
        self.queue.busy_changed.connect(self._on_busy_changed)

    @property
    def is_closing(self) -> bool:
        """Whether napari has asked its workers to quit, as it does when its window closes."""
        return self._worker is not None and bool(self._worker.abort_requested)

    def start(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Call `work` on a worker thread, and after it `then` on the window's."""
        self._worker = create_worker(_on_a_new_thread, work, _start_thread=False)
        self._worker.finished.connect(partial(self.deliver, then))
        self._worker.start()

    def deliver(self, call: Callable[[], object]) -> None:
        """Make a call on the window's thread, after those that were delivered before."""
        self._delivered.emit(call)

    def abandon(self) -> None:
        """Cancel everything and fall silent, as the owner is going away."""
        self.queue.abandon()

    def _on_progress(self, progress: Progress) -> None:
        self.progressed.emit(progress)

    def _on_said(self, message: str) -> None:
        self.said.emit(message)

    def _on_busy_changed(self) -> None:
        self.busy_changed.emit()

    def _call(self, call: Callable[[], object]) -> None:
        call()


def _on_a_new_thread(work: Callable[[], None]) -> None:
    # OpenMP keeps its threads until their owner ends. Qt's threads stay, and two such sets
    # slow PyTorch by a third.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work)
