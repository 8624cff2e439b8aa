"""Find each image's mask in a folder, without changing anything there."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Source
from napari_fewshot.io.labels.recognising import image_stem_in
from napari_fewshot.io.reading import list_images, stem_of
from napari_fewshot.store.database import Database
from napari_fewshot.store.layout import PROJECT_FOLDER, Layout, unique_stems
from napari_fewshot.store.matching import as_known, match_entries
from napari_fewshot.store.records import Choices, Entry, canonical


class MaskFinder:
    """A store's folder tells whose mask is whose. In any other, the files' names do."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        self._folder = folder
        self._by_stem: dict[str, list[Path]] = {}
        self._named_after: dict[str, list[Path]] = {}
        images = {canonical(file) for source in sources for file in source.files}
        for mask in list_images(folder):
            if canonical(mask) not in images:
                self._by_stem.setdefault(stem_of(mask), []).append(mask)
                self._named_after.setdefault(image_stem_in(mask) or "", []).append(mask)

        is_project = folder.resolve().parent.name == PROJECT_FOLDER
        layout = Layout(folder.resolve().parents[1] if is_project else folder, is_project)
        entries: list[Entry] = []
        self.classes: tuple[int, ...] = ()
        """Those of the store's last segmenter."""
        if layout.database.exists():
            self.classes = Choices.read(layout.choices).classes
            with closing(Database(layout.database, read_only=True)) as database:
                entries = [] if database.is_new else database.entries()
        sources = as_known(sources, entries, layout.folder)
        self.sources = [part for source in sources for part in self._apart_if_masked_so(source)]
        """The images. A series whose slices have a mask each is taken apart."""
        self._stems = unique_stems([source.name for source in self.sources], {})
        self._entries = (
            match_entries(self.sources, entries, layout.folder).entries if entries else {}
        )
        self._owners = {entry.mask_stem: entry.name for entry in entries}

    @property
    def is_empty(self) -> bool:
        """Whether no file is named like any of the images."""
        return not set(self._stems.values()) & (self._by_stem.keys() | self._named_after.keys())

    def find(self, source: Source) -> Path:
        """Return an image's mask, or a project's folder of its planes, or raise."""
        entry = self._entries.get(source.path)
        image = source.name
        if entry and entry.mask_stem:
            stem = entry.mask_stem
        else:
            stem = image.name if image.name in self._by_stem else self._stems[image]
            if stem in self._owners and stem in self._by_stem:
                raise FewshotError(
                    f"{self._by_stem[stem][0]} was made for {self._owners[stem]}, "
                    "whose content was not this image's."
                )
        if entry and (self._folder / stem).is_dir() and stem not in self._by_stem:
            return self._folder / stem
        found = self._by_stem.get(stem) or self._named_after.get(stem, [])
        if len(found) != 1:
            raise FewshotError(f"{self._folder} has {len(found) or 'no'} masks named {stem}.")
        return found[0]

    def _apart_if_masked_so(self, source: Source) -> list[Source]:
        has_own_mask = stem_of(source.name) in self._by_stem
        is_by_file = not has_own_mask and any(stem_of(it) in self._by_stem for it in source.files)
        return source.apart() if is_by_file else [source]
