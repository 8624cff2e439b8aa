"""Jobs, one at a time and in order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import Progress
from napari_fewshot.gui.job import Job


@dataclass(frozen=True)
class Task:
    work: Callable[[], Iterable[Any]]
    """Runs on the worker thread; the other two run on the window's."""
    receive: Callable[[Any], object]
    ending: str | Callable[[bool], str] = ""
    """What to say when it is done, or a function of whether it was cancelled."""

    def say(self, was_cancelled: bool) -> str:
        if isinstance(self.ending, str):
            return "Cancelled." if was_cancelled else self.ending
        return self.ending(was_cancelled)


class JobQueue(QObject):
    progressed = Signal(object)
    said = Signal(str)
    busy_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[Callable[[], Task]] = []
        self._current: tuple[Job, Task] | None = None
        self._is_abandoned = False

    @property
    def is_busy(self) -> bool:
        return self._current is not None

    @property
    def is_abandoned(self) -> bool:
        return self._is_abandoned

    @property
    def task(self) -> Task | None:
        return self._current[1] if self._current else None

    def add(self, prepare: Callable[[], Task]) -> None:
        """`prepare` is called when its turn comes, so that it takes the data of that moment. It waits only once."""
        if prepare not in self._waiting and not self._is_abandoned:
            self._waiting.append(prepare)
            self._start_next()

    def cancel_current(self) -> None:
        if self._current:
            self._current[0].cancel()

    def cancel(self) -> None:
        self._waiting.clear()
        self.cancel_current()

    def finish_early(self) -> None:
        if self._current:
            self._current[0].finish_early()

    def abandon(self) -> None:
        """The window is going away, so touch it no more."""
        self._is_abandoned = True
        self.cancel()

    def _start_next(self) -> None:
        while self._waiting and not self._current:
            try:
                task = self._waiting.pop(0)()
            except FewshotError as error:
                self.said.emit(str(error))
                continue
            self._current = (job := Job(task.work), task)
            job.progressed.connect(self._on_progress)
            job.yielded.connect(self._on_yielded)
            job.ended.connect(self._on_ended)
            self.progressed.emit(Progress("Starting"))
            job.start()
        self.busy_changed.emit()

    def _on_progress(self, progress: Progress) -> None:
        if not self._is_abandoned:
            self.progressed.emit(progress)

    def _on_yielded(self, item: Any) -> None:
        if self._current and not self._is_abandoned:
            self._current[1].receive(item)

    def _on_ended(self) -> None:
        if self._current:
            (job, task), self._current = self._current, None
            if not self._is_abandoned:
                self.said.emit(job.error or task.say(job.is_cancelled))
                self._start_next()
