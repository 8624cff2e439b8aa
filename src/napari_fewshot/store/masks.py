"""Keep the ordinary mask files on disk in step with the stored labels, in both directions."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.io.atomic import remove
from napari_fewshot.io.deferred import undeferred
from napari_fewshot.io.reading import stem_of
from napari_fewshot.io.writing import draft_labels
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.block_array import BlockArray
from napari_fewshot.store.corrections import take_in
from napari_fewshot.store.database import Database
from napari_fewshot.store.label_map import LabelMap
from napari_fewshot.store.layout import Layout, MaskFile
from napari_fewshot.store.provenance import Provenance, set_aside
from napari_fewshot.store.records import Entry


class ForeignFileError(FewshotError):
    """Someone else's file has a mask's name, but is no mask of that image."""


class Masks:
    """The mask files of one store."""

    def __init__(self, layout: Layout, database: Database, provenance: Provenance) -> None:
        self._layout = layout
        self._database = database
        self._provenance = provenance

    def files(self, entry: Entry, labels: LabelMap) -> list[MaskFile]:
        """List an image's mask files."""
        return self._layout.mask_files(entry, labels.image)

    def write(
        self,
        entry: Entry,
        labels: LabelMap,
        masks: Sequence[MaskFile],
        classes: Sequence[int],
        *,
        notify: Callable[[str], object],
    ) -> bool:
        """Write those of some mask files that are out of date, and tell whether any was."""
        has_written = False
        for mask in masks:
            blocks = labels.blocks_in(mask.plane) if mask.plane else labels.blocks.values()
            has_labels = any(block.predicted or block.edits for block in blocks)
            version = labels.version(mask.plane)
            is_wanted = has_labels or self._provenance.made_from(mask.file) is not None
            if is_wanted and not self._is_current(mask, version):
                draft = partial(_draft, labels, mask, classes)
                if aside := self._provenance.write(mask.file, version, draft):
                    notify(f"Another program changed {mask.file.path.name}. See {aside.name}.")
                has_written = True
        if has_written and not entry.has_mask:
            entry.has_mask = True
            self._database.save(entry)
        return has_written

    def take_corrections(
        self, entry: Entry, annotation: Annotation, classes: Sequence[int], *, trusts_new: bool
    ) -> str | None:
        """Take in the masks that were changed outside, and return anything the user should know.

        With `trusts_new`, a mask that the store never wrote counts as a correction too.
        """
        notice = None
        for mask in self.files(entry, annotation):
            if not self._provenance.is_foreign(mask.file):
                continue
            last_written = self._provenance.last_made_from(mask.file)
            is_behind = last_written not in (None, annotation.version(mask.plane))
            if is_behind and annotation.is_corrected:
                aside = set_aside(mask.file.path, "changed elsewhere")
                entry.has_mask = False
                self._database.save(entry)
                notice = f"{mask.file.path.name} lacked your last edits, and is now {aside.name}."
                continue
            before = dict(annotation.blocks)
            is_correction = trusts_new or last_written is not None
            try:
                take_in(annotation, mask, classes, is_correction=is_correction)
            except FewshotError as error:
                raise ForeignFileError(str(error)) from error
            entry.has_mask = True
            entry.summary = None
            blocks = annotation.blocks.items()
            self._database.save(
                entry, {key: new for key, new in blocks if new is not before.get(key)}
            )
            self._provenance.adopt(mask.file, annotation.version(mask.plane))
        return notice

    def misnamed(self, entry: Entry) -> list[Path]:
        """List the files that look like a project's mask of an image, under its bare stem."""
        stem = stem_of(Path(entry.mask_stem))
        paths = (self._layout.masks / (stem + suffix) for suffix in (".png", ".tif", ".tiff"))
        return [path for path in paths if path.is_file() and not self._provenance.is_known(path)]

    def release(self, entry: Entry, labels: LabelMap, *, is_renamed: bool) -> list[Path]:
        """Free the names of an image's files. Returns those that were set aside, not deleted.

        A renamed image gets its masks again. Of one that is gone, they may be all that is left.
        """
        entry.has_mask = False
        self._database.save(entry)
        kept = []
        paths = [mask.file.path for mask in self.files(entry, labels)]
        for path in (*paths, self._layout.polygons(entry).path):
            if not path.exists():
                continue
            if self._provenance.is_known(path) and (is_renamed or not labels.is_corrected):
                remove(path)
            else:
                kept.append(set_aside(path, "of an earlier image"))
        remove(self._layout.thumbnail(entry))
        return kept

    def _is_current(self, mask: MaskFile, version: str) -> bool:
        if self._provenance.is_foreign(mask.file):  # It is taken in when the store next opens.
            return self._provenance.last_made_from(mask.file) == version
        return self._provenance.made_from(mask.file) == version


def _draft(labels: LabelMap, mask: MaskFile, classes: Sequence[int], path: Path) -> None:
    if mask.plane:
        draft_labels(path, labels.labels(mask.plane))
        return
    array = BlockArray(labels, label_dtype([*classes, labels.highest]))
    draft_labels(path, array, None if path.suffix == ".png" else undeferred(labels.image))
