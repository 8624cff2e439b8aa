"""Run slow work in the background, one job at a time, and bring its results back."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from psygnal import Signal

from napari_fewshot.core.errors import CancelledError, FewshotError, one_line
from napari_fewshot.core.progress import Progress, watch

Result = TypeVar("Result")


class Threads(Protocol):
    """How a toolkit moves calls between its own thread and a worker's."""

    @property
    def is_closing(self) -> bool:
        """Whether the program wants its workers to stop."""

    def start(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Call `work` on a worker thread, and after it `then` on the owner's."""

    def deliver(self, call: Callable[[], object]) -> None:
        """Make a call on the owner's thread, after those that were delivered before."""


class SameThread:
    """Does everything at once, for scripts."""

    is_closing = False

    def start(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Call both in turn."""
        work()
        then()

    def deliver(self, call: Callable[[], object]) -> None:
        """Make the call."""
        call()


@dataclass(eq=False)
class Job(Generic[Result]):
    """Some work for the worker's thread, and what to do on the owner's with each of its results."""

    work: Callable[[], Iterable[Result]]
    receive: Callable[[Result], object] = lambda _: None
    ending: str | Callable[[bool], str] = ""
    """What to say when it is done, or a function of whether it was cancelled."""
    is_cancelled: bool = False
    finishes_early: bool = False
    error: str | None = None

    def last_word(self) -> str:
        """Say how the job ended."""
        if self.error:
            return self.error
        if isinstance(self.ending, str):
            return "Cancelled." if self.is_cancelled else self.ending
        return self.ending(self.is_cancelled)


class JobQueue:
    """Jobs, in order. Its signals come on the owner's thread."""

    progressed = Signal(Progress)
    said = Signal(str)
    busy_changed = Signal()

    def __init__(self, threads: Threads | None = None) -> None:
        self.threads = threads or SameThread()
        self.current: Job[Any] | None = None
        self._waiting: list[Callable[[], Job[Any]]] = []
        self._is_abandoned = False

    @property
    def is_busy(self) -> bool:
        """Whether a job is under way."""
        return self.current is not None

    def add(self, prepare: Callable[[], Job[Any]]) -> None:
        """Queue a job once. It is prepared when its turn comes, with the data of that moment."""
        if prepare not in self._waiting and not self._is_abandoned:
            self._waiting.append(prepare)
            self._start_next()

    def cancel(self) -> None:
        """Cancel the job under way, and all that wait."""
        self._waiting.clear()
        if self.current:
            self.current.is_cancelled = True

    def finish_early(self) -> None:
        """Have the training under way stop, and keep what it has learned."""
        if self.current:
            self.current.finishes_early = True

    def abandon(self) -> None:
        """Cancel everything and fall silent, as the owner is going away."""
        self._is_abandoned = True
        self.cancel()

    def _start_next(self) -> None:
        while self._waiting and not self.current:
            try:
                job = self._waiting.pop(0)()
            except FewshotError as error:
                self.said.emit(str(error))
                continue
            self.current = job
            self.progressed.emit(Progress("Starting"))
            self.threads.start(partial(self._work, job), partial(self._end, job))
        self.busy_changed.emit()

    def _work(self, job: Job[Any]) -> None:
        try:
            with watch(
                partial(self._deliver, self.progressed.emit),
                cancelled=lambda: job.is_cancelled or self.threads.is_closing,
                finish_early=lambda: job.finishes_early,
            ):
                for result in job.work():
                    self._deliver(job.receive, result)
        except CancelledError:
            job.is_cancelled = True
        except FewshotError as error:
            job.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The run failed")
            job.error = f"The run failed with {type(error).__name__}: {one_line(error)}"

    def _deliver(self, receive: Callable[[Result], object], result: Result) -> None:
        def unless_abandoned() -> None:
            if not self._is_abandoned:
                receive(result)

        self.threads.deliver(unless_abandoned)

    def _end(self, job: Job[Any]) -> None:
        self.current = None
        if not self._is_abandoned:
            self.said.emit(job.last_word())
            self._start_next()
