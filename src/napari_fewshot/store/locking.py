"""Let only one window or run at a time write to a store."""

import errno

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.store.layout import Layout

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def lock_store(layout: Layout) -> BaseFileLock:
    """Make the store's folder and lock it, or say who has it."""
    try:
        layout.folder.mkdir(parents=True, exist_ok=True)
        return _acquire(layout)
    except Timeout:
        raise FewshotError(
            f"{layout.root} is open in another window, or another run is writing to it. "
            "Close the project there, or wait for the run."
        ) from None
    except OSError as error:
        raise FewshotError(f"Cannot write {layout.folder}: {error.strerror}.") from error


def _acquire(layout: Layout) -> BaseFileLock:
    lock: BaseFileLock = FileLock(layout.folder / ".lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # Some network drives have no locks. There, a marker file stands for one.
        lock = SoftFileLock(layout.folder / ".in-use", thread_local=False)
        lock.acquire(timeout=0)
    return lock
