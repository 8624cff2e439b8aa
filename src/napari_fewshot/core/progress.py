"""Report progress and cancel work at any depth, without a parameter on every function."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from napari_fewshot.core.errors import CancelledError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """How far a task has come. `watch` passes these to its `show`.

    Attributes
    ----------
    task : str
        What is being done, such as "Segmenting planes".
    done, total : int
        The steps finished, and all steps. `total` is 0 where it is not known.
    figures : mapping of str to float
        While a method trains: its loss and so on.

    Examples
    --------
    >>> from napari_fewshot import Progress
    >>> progress = Progress("Segmenting planes", 3, 12)
    >>> f"{progress.task}: {progress.done / progress.total:.0%}"
    'Segmenting planes: 25%'
    """

    task: str
    done: int = 0
    total: int = 0
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Watcher:
    """The arguments of `watch`."""

    show: Callable[[Progress], object]
    cancelled: Callable[[], bool]
    finish_early: Callable[[], bool]


_watcher: ContextVar[_Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watch(
    show: Callable[[Progress], object] = lambda _: None,
    *,
    cancelled: Callable[[], bool] = lambda: False,
    finish_early: Callable[[], bool] = lambda: False,
) -> Iterator[None]:
    """Follow, or cancel, the work that this thread does inside a `with` block.

    Parameters
    ----------
    show : function, optional
        Called with each `Progress`.
    cancelled : function, optional
        Once it returns true, the work raises `CancelledError`.
    finish_early : function, optional
        Once it returns true, training stops and keeps what it has learned.

    Examples
    --------
    >>> from napari_fewshot import fit, watch
    >>> from napari_fewshot.sample import coins
    >>> stack, labels = coins()
    >>> segmenter = fit([(stack, labels)])
    >>> reports = []
    >>> with watch(reports.append):
    ...     found = segmenter.predict(stack[1:3])
    >>> reports[-1].done, reports[-1].total
    (2, 2)
    """
    token = _watcher.set(_Watcher(show, cancelled, finish_early))
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def watched_on_threads(
    work: Callable[Parameters, Result],
) -> Iterator[Callable[Parameters, Result]]:
    """Wrap `work` for other threads, where it is watched as this thread is.

    Calls that are still running when the block ends are cancelled.
    """
    outer = _watcher.get()
    has_ended = threading.Event()
    one_report_at_a_time = threading.Lock()

    def is_cancelled() -> bool:
        return has_ended.is_set() or (outer is not None and outer.cancelled())

    def show(progress: Progress) -> None:
        if outer:
            with one_report_at_a_time:
                outer.show(progress)

    def watched(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        with watch(show, cancelled=is_cancelled):
            raise_if_cancelled()
            return work(*arguments, **options)

    try:
        yield watched
    finally:
        has_ended.set()


def is_watched() -> bool:
    """Tell whether anyone follows this thread's progress."""
    return _watcher.get() is not None


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the user has cancelled this thread's work."""
    watcher = _watcher.get()
    if watcher and watcher.cancelled():
        raise CancelledError


def should_finish_early() -> bool:
    """Tell whether the user wants training to stop and keep what it has."""
    watcher = _watcher.get()
    return watcher is not None and watcher.finish_early()


def report(
    task: str, done: int = 0, total: int = 0, figures: Mapping[str, float] | None = None
) -> None:
    """Show progress to whoever watches, and stop here if they have cancelled."""
    raise_if_cancelled()
    watcher = _watcher.get()
    if watcher:
        watcher.show(Progress(task, done, total, figures or {}))
