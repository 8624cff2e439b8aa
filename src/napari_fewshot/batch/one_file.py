"""Bring one file's results up to date: its labels, mask, polygons, thumbnail and table row."""

import json
from functools import partial

from napari_fewshot.batch.contact_sheet import write_thumbnail
from napari_fewshot.batch.outcome import Outcome, Status
from napari_fewshot.batch.report import summary_of
from napari_fewshot.core.errors import CancelledError, FewshotError, one_line, with_file_name
from napari_fewshot.core.image import Source
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import Region
from napari_fewshot.io.deferred import close_cached, undeferred
from napari_fewshot.io.polygons import draft_polygons, note_on_coordinates
from napari_fewshot.pipeline.executor import Executor
from napari_fewshot.pipeline.run import Pipeline, progress_title
from napari_fewshot.pipeline.segmenter import Segmenter
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.block_array import BlockArray
from napari_fewshot.store.blocks import PackedPrediction
from napari_fewshot.store.masks import ForeignFileError
from napari_fewshot.store.records import Entry, canonical
from napari_fewshot.store.store import Links, Store


class FileSegmenter:
    """Does a run's work for one file at a time. Several threads may each call it for their own."""

    def __init__(
        self, segmenter: Segmenter, executor: Executor, store: Store, polygons: bool
    ) -> None:
        self._segmenter = segmenter
        self._fingerprint = segmenter.fingerprint
        self._executor = executor
        self._store = store
        self._polygons = polygons
        self._reference_labels = {canonical(files.labels) for files in segmenter.reference_files}

    def segment(self, links: Links, image: Source) -> Outcome:
        """Do what is left to do for an image. Whatever goes wrong is in the outcome."""
        from napari_fewshot.features.cache import without_caching

        source = image.name
        if image.path in links.failures:
            return Outcome(source, "failed", error=links.failures[image.path])
        entry = links.entries[image.path]
        notes = [links.notices.get(image.path)]
        error = None
        status: Status
        try:
            with without_caching():  # Each image is seen once, and memory should stay flat.
                status = self._update(entry, notes)
        except ForeignFileError as foreign:
            status = "kept"
            entry.summary = None
            notes.append(f"It was not measured: {foreign}")
        except (FewshotError, OSError) as failure:
            status = "failed"
            error = with_file_name(source, failure)
        except CancelledError:
            raise
        except Exception as failure:  # A library's error about one file must not end the run.
            status = "failed"
            error = f"{source}: {type(failure).__name__}: {one_line(failure)}"
        finally:
            close_cached(image.path, entry.signature)
        result = None if error else self._store.layout.whole_mask(entry)
        notes.append(entry.header.note if entry.header else None)
        note = " ".join(filter(None, notes)) or None
        return Outcome(source, status, result, error, note, entry.tile_shape)

    def _update(self, entry: Entry, notes: list[str | None]) -> Status:
        store = self._store
        annotation, notice = store.open(entry)
        notes.append(notice)
        if canonical(store.layout.whole_mask(entry)) in self._reference_labels:
            self._keep_reference(entry, annotation)
        polygons = store.layout.polygons(entry)
        has_edited_polygons = self._polygons and store.provenance.is_foreign(polygons)
        if has_edited_polygons:
            notes.append(f"{polygons.path.name} was edited, or made elsewhere.")

        is_kept = annotation.is_corrected or has_edited_polygons
        is_outdated = not is_kept and entry.segmented_by != self._fingerprint
        units = [
            unit
            for unit in annotation.review_units()
            if is_outdated or annotation.state(unit) == "new"
        ]
        pipeline = Pipeline(self._executor)
        if units:
            self._predict(pipeline, entry, annotation, units)
            notes.append(store.take_corrections(entry, annotation))  # One made in the meantime.
        masks = store.masks.files(entry, annotation)
        classes = self._segmenter.classes
        has_written = store.masks.write(entry, annotation, masks, classes, notify=notes.append)
        notes.append(self._write_polygons(entry, annotation))
        thumbnail = store.layout.thumbnail(entry)
        if entry.summary is None or not thumbnail.exists():
            image = annotation.image
            view = self._segmenter.predictor.view
            if units and pipeline.as_seen(image) is image:
                view = pipeline.viewing(image).view
            write_thumbnail(thumbnail, annotation, view)
            entry.summary = summary_of(annotation)
            store.database.save(entry)
        if annotation.is_corrected or has_edited_polygons:
            return "kept"
        return "written" if units or has_written else "already done"

    def _keep_reference(self, entry: Entry, annotation: Annotation) -> None:
        """Keep runs off a result that is used as a reference's labels."""
        open_units = [unit for unit in annotation.review_units() if not annotation.is_locked(unit)]
        for unit in open_units:
            annotation.keep(unit)
        if open_units:
            self._store.save(entry, annotation, open_units)

    def _predict(
        self, pipeline: Pipeline, entry: Entry, annotation: Annotation, regions: list[Region]
    ) -> None:
        self._segmenter.check(annotation.image)
        planes = dict.fromkeys(region.plane for region in regions)
        wanted = set(regions)
        units = [
            unit
            for plane in planes
            for unit in pipeline.split(plane)
            if unit.is_whole_plane or plane in wanted or unit in wanted
        ]
        for done, prediction in enumerate(pipeline.run(units), start=1):
            annotation.write(PackedPrediction.of(prediction))
            if len(units) > 1:
                report(progress_title(units), done, len(units))
        entry.segmented_by = self._fingerprint
        self._store.save(entry, annotation, units)

    def _write_polygons(self, entry: Entry, annotation: Annotation) -> str | None:
        """Write them if they are asked for or out of date, and return a note on their place."""
        provenance = self._store.provenance
        file = self._store.layout.polygons(entry)
        if provenance.is_foreign(file) or not (self._polygons or file.path.exists()):
            return None
        names = self._store.choices.class_names
        version = f"{annotation.version()} {json.dumps(names, sort_keys=True)}"
        if provenance.made_from(file) != version:
            labels = BlockArray(annotation, label_dtype([annotation.highest]))
            image = undeferred(annotation.image)
            draft = partial(draft_polygons, labels=labels, image=image, class_names=names)
            provenance.write(file, version, draft)
            return note_on_coordinates(image)
        return None
