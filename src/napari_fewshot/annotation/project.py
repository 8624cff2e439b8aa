"""A folder of images as a project. Its masks, edits and states are saved beside the images as they change."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from cachetools import LRUCache, cached
from filelock import FileLock, Timeout

from napari_fewshot.annotation.project_files import FOLDER, Manifest, ProjectFiles
from napari_fewshot.annotation.record import Record
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.images.axes import Planes
from napari_fewshot.io.reading import list_images, read_image


class Project:
    """Opening one reads its masks, so do that on a worker thread. Saving has a thread of its own."""

    def __init__(self, folder: Path, complain: Callable[[str], object] = lambda _: None) -> None:
        """`complain` is called, on the saving thread, whenever something cannot be saved."""
        folder = folder.parent if folder.name == FOLDER else folder
        if not (images := list_images(folder)):
            raise FewshotError(f"There are no images in {folder}.")
        self.folder, self._complain = folder, complain
        self.sheets: list[Sheet] = []
        self.skipped: list[str] = []
        """Why each image that is left out cannot be used."""
        self._lock = _lock(folder / FOLDER)
        try:
            self._files = ProjectFiles(folder / FOLDER)
            for done, path in enumerate(images):
                report("Opening the project", done, len(images))
                self._add(path)
            if not self.sheets:
                raise FewshotError(self.skipped[0])
            self._files.write_manifest()
        except BaseException:
            self._lock.release()
            raise
        self._unsaved: dict[Place, Record] = {}
        self._guard, self._saver = threading.Lock(), ThreadPoolExecutor(1)
        self._last_save: Future[str | None] = self._saver.submit(lambda: None)

    @property
    def manifest(self) -> Manifest:
        return self._files.manifest

    @property
    def is_saved(self) -> bool:
        return self._last_save.done() and not self._unsaved

    def remember(self, **choices: object) -> None:
        """Set and save the manifest's fields for the user's choices."""
        for name, value in choices.items():
            setattr(self.manifest, name, value)
        self._save_soon()

    def close(self) -> None:
        """Finish saving. If that fails, raise and stay open, so that nothing is lost."""
        self._save_soon()
        if problem := self._last_save.result():
            raise FewshotError(problem)
        for sheet in self.sheets:
            sheet.changed.disconnect(self._on_changed)
        self._saver.shutdown()
        self._lock.release()

    def _add(self, path: Path) -> None:
        try:
            shape = self._files.shape_of(path)
            sheet = Sheet(path.name, shape, partial(_read, path, shape))
            sheet.records = [self._files.read(place) for place in sheet.places()]
        except FewshotError as error:
            self.skipped.append(str(error))
        else:
            sheet.changed.connect(self._on_changed)
            self.sheets.append(sheet)

    def _on_changed(self, place: Place) -> None:
        with self._guard:
            self._unsaved[place] = place.record
        self._save_soon()

    def _save_soon(self) -> None:
        waiting, self._last_save = self._last_save, self._saver.submit(self._save)
        waiting.cancel()

    def _save(self) -> str | None:
        """What fails stays unsaved, and is tried again with the next change."""
        with self._guard:
            unsaved = sorted(self._unsaved.items(), key=lambda each: each[1].state == "predicted")
        problem = None
        for place, record in unsaved:
            try:
                self._files.write(place, record)
            except FewshotError as error:
                problem = f"Not saved. {error}"
                continue
            with self._guard:
                if self._unsaved[place] is record:
                    del self._unsaved[place]
        try:
            self._files.write_manifest()
        except FewshotError as error:
            problem = f"Not saved. {error}"
        if problem:
            self._complain(problem)
        return problem


def _lock(folder: Path) -> FileLock:
    lock = FileLock(folder / ".lock", thread_local=False)
    try:
        folder.mkdir(exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise FewshotError(
            f"{folder.parent} is open in another window. Close it there first."
        ) from None
    except OSError as error:
        raise FewshotError(f"Cannot write {folder}: {error.strerror}.") from error
    return lock


def _version(path: Path, shape: tuple[int, ...]) -> tuple[object, ...]:
    return (path, shape, path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else (path,)


class _ImageCache(LRUCache[object, Planes]):
    """The newest image always fits, or a long stack would be read again for each of its planes."""

    def getsizeof(self, value: Planes) -> float:  # type: ignore[override]
        return float(min(getattr(value.array, "nbytes", 2**20), self.maxsize / 2))


@cached(_ImageCache(2**30), key=_version, lock=threading.Lock())
def _read(path: Path, shape: tuple[int, ...]) -> Planes:
    """`shape` is that of its saved masks."""
    planes = read_image(path)
    if (
        planes.shape[1:] == shape
    ):  # A project may have begun when only a TIFF's first series was read.
        return replace(planes, array=planes.array[0])
    if planes.shape != shape:
        raise FewshotError(
            f"{path.name} now has shape {planes.shape}, but its saved masks have {shape}."
        )
    return planes
