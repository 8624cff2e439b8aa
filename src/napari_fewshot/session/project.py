"""A folder of images, or of a run's results, opened for review. The work is saved as it goes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.identity import signature
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.progress import report
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.arguments import as_pair
from napari_fewshot.io.deferred import undeferred
from napari_fewshot.io.labels.recognising import masks_among
from napari_fewshot.io.reading import images_in, open_image
from napari_fewshot.pipeline.references import LabelKind
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.autosave import Autosave
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.matching import source_at
from napari_fewshot.store.records import Choices, Entry, StoredReference
from napari_fewshot.store.store import Store

_NOTICES_SHOWN = 3


class Project:
    """An open folder: its images' annotations, its references and its settings.

    Opening one reads its files, so do that on a worker thread.
    """

    def __init__(self, folder: Path, complain: Callable[[str], object] = lambda _: None) -> None:
        """`complain` is called, on any thread, whenever something cannot be saved."""
        self.layout = Layout.of(folder)
        self.annotations: list[Annotation] = []
        self.references: list[LabelledImage] = []
        """Those that the results of a folder run were learned from."""
        self.label_kind: LabelKind = "auto"
        self.skipped: list[str] = []
        """Why each image that is left out cannot be used."""
        self.notices: list[str] = []
        self._entries: dict[Annotation, Entry] = {}
        self._sources: dict[Annotation, Source] = {}

        sources = images_in(self.layout.root) if self.layout.is_project else []
        if self.layout.is_project and not sources:
            raise FewshotError(f"There are no images in {self.layout.root}.")
        with ExitStack() as cleanup:
            self._store = cleanup.enter_context(Store(self.layout, sources))
            self.autosave = Autosave(self._store, complain)
            cleanup.callback(self.autosave.stop)
            self.notices += self._store.upgrade_notices
            self._open_images(self._without_masks(sources) or self._sources_of_results())
            for reference in self.choices.references:
                self._open_reference(reference)
            self.choices.has_lost_states = False
            self._store.save_choices()
            self._cleanup = cleanup.pop_all()

    @property
    def choices(self) -> Choices:
        """The settings and class names. Change them through `remember`."""
        return self._store.choices

    def describe(self) -> str:
        """Say that the folder was opened, with the first few things that the user should know."""
        sentences = [f"Opened {self.layout.root.name}.", *self.notices[:_NOTICES_SHOWN]]
        if self.skipped:
            sentences += [f"Left out {len(self.skipped)}:", *self.skipped[:_NOTICES_SHOWN]]
        return " ".join(sentences)

    def remember(self, **choices: object) -> None:
        """Set and save some of the choices."""
        self._store.choices = self.choices.model_copy(update=choices)
        self.autosave.save_choices()

    def image_to_show(self, annotation: Annotation) -> Image:
        """Open an annotation's file, unless it is no longer the image that was labelled."""
        entry = self._entries[annotation]
        try:
            is_same = signature(self._sources[annotation].files) == entry.signature
        except OSError:
            is_same = False
        if not is_same:
            raise FewshotError(
                f"{entry.name} has moved or changed. Close the project, and open it again."
            )
        return undeferred(annotation.image)

    def close(self) -> None:
        """Finish saving. If that fails, raise and stay open, so that nothing is lost."""
        self.autosave.flush()
        self.discard()

    def discard(self) -> None:
        """Close, even if some work is not saved."""
        self._cleanup.close()

    def _without_masks(self, sources: list[Source]) -> list[Source]:
        """Leave out the masks that lie beside their images, unless they have been worked on."""
        sources = self._store.as_known(sources)
        known = {entry.name for entry in self._store.entries if entry.has_mask}
        masks = [mask for mask in masks_among(sources) if mask.name.name not in known]
        if masks:
            self.notices.append(
                f"Passed over {len(masks)} taken for masks, such as {masks[0].name.name}."
            )
        left_out = set(masks)
        return [source for source in sources if source not in left_out]

    def _sources_of_results(self) -> list[Source]:
        sources = []
        for entry in self._store.entries:
            path = self._store.path_of(entry) if entry.has_mask else None
            if path and path.exists():
                sources.append(source_at(path, entry))
            elif path:
                self.skipped.append(f"{path} is missing; segment it again where it is now.")
        return sources

    def _open_images(self, sources: list[Source]) -> None:
        names = {entry.id: entry.name for entry in self._store.entries}
        links = self._store.link(sources)
        self.skipped += links.failures.values()
        self.notices += links.notices.values()
        for done, source in enumerate(sources):
            report("Opening the project", done, len(sources))
            entry = links.entries.get(source.path)
            if entry is None:
                continue
            if not self.layout.is_project:  # The table goes on naming it as the user did.
                entry.name = names.get(entry.id, entry.name)
            try:
                annotation, notice = self._store.open(entry)
            except FewshotError as error:
                self.skipped.append(str(error))
                continue
            self.notices += [notice] if notice else []
            if self.layout.is_project:
                self.notices += [
                    f"masks/{path.name} is not used. Name it {entry.mask_stem}.png."
                    for path in self._store.masks.misnamed(entry)
                ]
            self.annotations.append(annotation)
            self._entries[annotation] = entry
            self._sources[annotation] = source
            self.autosave.follow(entry, annotation)
        self._store.database.save_entries(links.entries.values())
        if not self.annotations:
            raise FewshotError(next(iter(self.skipped + self.notices), "It holds no results."))

    def _open_reference(self, reference: StoredReference) -> None:
        folder = self.layout.folder
        path = reference.image.find(folder)
        among_results = (
            annotation.image
            for annotation, entry in self._entries.items()
            if entry.identity == reference.identity
        )
        try:
            image = next(among_results, None)
            if image is None:
                image = open_image(path)
                if image.identity != reference.identity:
                    raise FewshotError(f"{path} has changed.")
            pair = as_pair(
                undeferred(image),
                reference.labels.find(folder),
                class_names=self.choices.class_names,
                class_field=reference.class_field,
                is_literal=reference.kind == "classes",
            )
            pair.image.check_fits(pair.labels)
        except FewshotError as error:
            self.notices.append(f"A reference is left out. {error}")
        else:
            self.references.append(
                replace(pair, image=image) if pair.image.shape == image.shape else pair
            )
            self.label_kind = reference.kind
