"""Progress and cancelling, for any depth of call, without a parameter on every function."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from napari_fewshot.errors import CancelledError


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


def is_watched() -> bool:
    return _watcher.get() is not None


def raise_if_cancelled() -> None:
    if (watcher := _watcher.get()) and watcher.cancelled():
        raise CancelledError


def should_finish_early() -> bool:
    return (watcher := _watcher.get()) is not None and watcher.finish_early()


def report(task: str, done: int = 0, total: int = 0, figures: Mapping[str, float] | None = None) -> None:
    raise_if_cancelled()
    if watcher := _watcher.get():
        watcher.show(Progress(task, done, total, figures or {}))
