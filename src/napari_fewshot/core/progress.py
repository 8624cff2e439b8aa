"""Progress and cancelling, for any depth of call, without a parameter on every function."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from napari_fewshot.core.errors import CancelledError


@dataclass(frozen=True)
class Progress:
    """How far a task has come. `total` is 0 where it is not known."""

    task: str
    done: int = 0
    total: int = 0
    figures: Mapping[str, float] = field(default_factory=dict)
    """While a method trains: its loss and so on."""


@dataclass(frozen=True)
class _Watcher:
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
    """Follow the work that this thread does inside the block.

    `show` gets each `Progress`. Once `cancelled()` is true, the work raises `CancelledError`.
    Once `finish_early()` is true, training stops and keeps what it has learned.
    """
    token = _watcher.set(_Watcher(show, cancelled, finish_early))
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def handing_over() -> Iterator[Callable[[Callable[..., Any]], Callable[..., Any]]]:
    """Yields a decorator for work on other threads: it is watched as this thread is, and cancelled with the block."""
    outer, has_ended = _watcher.get(), threading.Event()

    def is_cancelled() -> bool:
        return has_ended.is_set() or (outer is not None and outer.cancelled())

    def decorate(work: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: object) -> Any:
            with watch(show, cancelled=is_cancelled):
                raise_if_cancelled()
                return work(*arguments)

        return watched

    def show(progress: Progress) -> None:
        if outer:
            with showing:
                outer.show(progress)

    showing = threading.Lock()
    try:
        yield decorate
    finally:
        has_ended.set()


def is_watched() -> bool:
    return _watcher.get() is not None


def raise_if_cancelled() -> None:
    if (watcher := _watcher.get()) and watcher.cancelled():
        raise CancelledError


def should_finish_early() -> bool:
    return (watcher := _watcher.get()) is not None and watcher.finish_early()


def report(
    task: str, done: int = 0, total: int = 0, figures: Mapping[str, float] | None = None
) -> None:
    raise_if_cancelled()
    if watcher := _watcher.get():
        watcher.show(Progress(task, done, total, figures or {}))
