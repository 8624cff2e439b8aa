"""Save annotations in the background as they change."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.region import Region
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.label_map import LabelMap
from napari_fewshot.store.layout import MaskFile
from napari_fewshot.store.records import Entry
from napari_fewshot.store.store import Store

_MAX_PIXELS_WRITTEN_AT_ONCE = 25_000_000
"""A larger mask file is not written again for every stroke, but at the next pause."""


@dataclass
class _Changes:
    """What has changed in one annotation since it was saved."""

    labels: LabelMap
    regions: set[Region] = field(default_factory=set)


class Autosave:
    """Saves a store's annotations as they change.

    Every change reaches the database at once, and then the ordinary mask files.
    """

    def __init__(self, store: Store, complain: Callable[[str], object]) -> None:
        """`complain` is called, on any thread, whenever something is not saved."""
        self._store = store
        self._complain = complain
        self._entries: dict[Annotation, Entry] = {}
        self._masks: dict[Annotation, list[MaskFile]] = {}
        self._slots: dict[Annotation, Callable[[Region], None]] = {}
        self._unsaved: dict[Annotation, _Changes] = {}
        self._late_masks: dict[Annotation, LabelMap] = {}
        self._has_new_choices = False
        self._lock = threading.Lock()
        self._saving = threading.Lock()
        self._writing_masks = threading.Lock()
        # Two threads, so that no stroke waits for the mask of a large scene.
        self._saver = ThreadPoolExecutor(1)
        self._mask_writer = ThreadPoolExecutor(1)
        self._last_save: Future[str | None] = self._saver.submit(lambda: None)

    @property
    def is_saved(self) -> bool:
        """Whether a crash would lose nothing."""
        return self._last_save.done() and not self._unsaved

    def follow(self, entry: Entry, annotation: Annotation) -> None:
        """Save an annotation from now on. Any of its masks that is out of date is written now."""
        self._entries[annotation] = entry
        self._masks[annotation] = self._store.masks.files(entry, annotation)
        self._slots[annotation] = partial(self._on_changed, annotation)
        annotation.changed.connect(self._slots[annotation])
        self._write_masks(annotation, annotation, self._masks[annotation])

    def take_corrections(self, annotation: Annotation) -> None:
        """Take in an annotation's masks that were changed outside. Call it on its own thread."""
        masks = self._masks[annotation]
        try:
            if any(self._store.provenance.is_foreign(mask.file) for mask in masks):
                with self._saving:
                    notice = self._store.take_corrections(self._entries[annotation], annotation)
                if notice:
                    self._complain(notice)
        except FewshotError as error:
            self._complain(str(error))

    def save_choices(self) -> None:
        """Save the store's choices soon."""
        self._has_new_choices = True
        self._save_soon()

    def write_late_masks(self) -> None:
        """Start to write the large mask files, as the user has paused."""
        self._mask_writer.submit(self._write_late_masks)

    def flush(self) -> None:
        """Save all, and raise if any labels cannot be saved."""
        # On this thread, as Python starts no work on others once it is exiting.
        if problem := self._save():
            raise FewshotError(problem)
        self._write_late_masks()

    def stop(self) -> None:
        """Stop following the annotations."""
        for annotation, slot in self._slots.items():
            annotation.changed.disconnect(slot)
        self._saver.shutdown()
        self._mask_writer.shutdown()

    def _on_changed(self, annotation: Annotation, region: Region) -> None:
        with self._lock:
            labels = annotation.snapshot()
            changes = self._unsaved.setdefault(annotation, _Changes(labels))
            changes.labels = labels
            changes.regions.add(region)
        self._save_soon()

    def _save_soon(self) -> None:
        self._last_save.cancel()  # If it has not started, the new one does its work.
        self._last_save = self._saver.submit(self._save)

    def _save(self) -> str | None:
        with self._saving:
            return self._save_changes()

    def _save_changes(self) -> str | None:
        """Save what has changed. What fails is tried again with the next change."""
        with self._lock:
            unsaved = self._unsaved
            self._unsaved = {}
        problem = None
        saved = {}
        # On a disk that is nearly full, the hand work goes first.
        for annotation in sorted(unsaved, key=lambda key: not unsaved[key].labels.is_corrected):
            changes = unsaved[annotation]
            try:
                self._store.save(self._entries[annotation], changes.labels, changes.regions)
            except FewshotError as error:
                problem = f"Not saved. {error}"
                with self._lock:
                    self._unsaved.setdefault(annotation, changes).regions |= changes.regions
            else:
                saved[annotation] = changes
        for annotation, changes in saved.items():
            self._update_masks(annotation, changes)
        try:
            if self._has_new_choices:
                self._has_new_choices = False
                self._store.save_choices()
        except FewshotError as error:
            self._has_new_choices = True
            problem = f"Not saved. {error}"
        if problem:
            self._complain(problem)
        return problem

    def _update_masks(self, annotation: Annotation, changes: _Changes) -> None:
        masks = self._masks[annotation]
        shape = annotation.image.plane_shape if masks[0].plane else annotation.image.shape
        if math.prod(shape) > _MAX_PIXELS_WRITTEN_AT_ONCE:
            with self._lock:
                self._late_masks[annotation] = changes.labels
            return
        if masks[0].plane:
            masks = [
                masks[number] for number in {region.plane_number for region in changes.regions}
            ]
        self._write_masks(annotation, changes.labels, masks)

    def _write_late_masks(self) -> None:
        self._save()
        with self._writing_masks:
            with self._lock:
                late = self._late_masks
                self._late_masks = {}
            for annotation, labels in late.items():
                self._write_masks(annotation, labels, self._masks[annotation])

    def _write_masks(self, annotation: Annotation, labels: LabelMap, masks: list[MaskFile]) -> None:
        try:
            entry = self._entries[annotation]
            classes = self._store.choices.classes
            self._store.masks.write(entry, labels, masks, classes, notify=self._complain)
        except (FewshotError, OSError) as error:
            self._complain(f"Your work is saved, but its mask file is out of date. {error}")
