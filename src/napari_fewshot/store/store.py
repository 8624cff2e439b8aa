"""A folder that keeps the work on many images: a run's results, or a project."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.identity import signature
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.region import Region
from napari_fewshot.io.deferred import (
    READERS_REVISION,
    FileVersion,
    ImageHeader,
    deferred_image,
    open_cached,
)
from napari_fewshot.io.reading import mask_suffix, peek_image
from napari_fewshot.store import format_1
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import BlockKey
from napari_fewshot.store.database import Database
from napari_fewshot.store.label_map import LabelMap
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.locking import lock_store
from napari_fewshot.store.masks import Masks
from napari_fewshot.store.matching import Matches, as_known, match_entries, source_at
from napari_fewshot.store.provenance import Provenance
from napari_fewshot.store.records import LOST, Choices, Entry, Location, canonical

_MAX_PNG_LABEL = 65535


@dataclass
class Links:
    """What a store has for some images, by each one's path as it was given."""

    entries: dict[Path, Entry] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)
    notices: dict[Path, str] = field(default_factory=dict)


class Store:
    """The database, the settings and the mask files of one folder.

    It is locked while it is open. Close it, or use it in a `with` block.
    """

    def __init__(self, layout: Layout, sources: Sequence[Source] = ()) -> None:
        """`sources` are the images at hand, among which an earlier format may find its own."""
        self.layout = layout
        self.name_axes: Callable[[Image], Image] = lambda image: image
        """A run sets this, to say where an image that has no labels yet has its channels."""
        self._sources: dict[int, Source] = {}
        self._linked: set[int] = set()
        with ExitStack() as cleanup:
            cleanup.callback(lock_store(layout).release)
            self.choices = Choices.read(layout.choices)
            files = [file for source in sources for file in source.apart()]
            self.upgrade_notices = format_1.upgrade(layout, self.choices, files)
            self.database = Database(layout.database)
            cleanup.callback(self.database.close)
            self.provenance = Provenance(self.database)
            self.masks = Masks(layout, self.database, self.provenance)
            self.entries = self.database.entries()
            if layout.is_project and self.database.is_new and layout.choices.exists():
                self.choices.has_lost_states = True
                self.save_choices()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database, and let others have the folder."""
        self._cleanup.close()

    def save_choices(self) -> None:
        """Write the settings and the class names."""
        self.choices.write(self.layout.choices)

    def path_of(self, entry: Entry) -> Path | None:
        """Return where an entry's image is, or None if another has taken its place."""
        return entry.location.find(self.layout.folder) if entry.location else None

    def source_of(self, entry: Entry) -> Source:
        """Return the files of an entry's image, spelled as the user did if they are still there."""
        if entry.id not in self._sources:
            path = Path(entry.name)
            place = self.path_of(entry)
            if place and place != canonical(path):
                path = place
            self._sources[entry.id] = source_at(path, entry)
        return self._sources[entry.id]

    def as_known(self, sources: Sequence[Source]) -> list[Source]:
        """Take apart each set whose files have labels of their own here."""
        return as_known(sources, self.entries, self.layout.folder)

    def link(self, sources: Sequence[Source]) -> Links:
        """Find or make each image's entry. Labels follow an image's content, not its name."""
        self._look_at_unseen_images()
        matches = match_entries(sources, self.entries, self.layout.folder)
        links = Links(failures=dict(matches.unreadable))
        by_path = {source.path: source for source in sources}
        self._release_names(matches, by_path, links)
        next_id = max((entry.id for entry in self.entries), default=0) + 1
        for path, content in matches.contents.items():
            entry = matches.entries.get(path)
            if entry is None:
                entry = Entry(id=next_id, location=None, name="")
                self.entries.append(entry)
                next_id += 1
            entry.location = Location.of(path, self.layout.folder)
            source = self._sources[entry.id] = by_path[path]
            entry.name = source.name.name if self.layout.is_project else str(source.name)
            self._linked.add(entry.id)
            entry.is_set = source.set_name is not None
            entry.identity, entry.signature = content
            links.entries[path] = entry
        unnamed = {
            by_path[path].name: entry
            for path, entry in links.entries.items()
            if not entry.mask_stem
        }
        named = [entry for entry in self.entries if entry.mask_stem]
        taken = {place: entry.mask_stem for entry in named if (place := self.path_of(entry))}
        for name, stem in self.layout.mask_stems(list(unnamed), taken).items():
            unnamed[name].mask_stem = stem
        self.database.save_entries([*matches.displaced.values(), *links.entries.values()])
        return links

    def open(self, entry: Entry) -> tuple[Annotation, str | None]:
        """Load an image's labels with any correction made outside, and a notice for the user."""
        image = self._image(entry)
        has_result = entry.has_mask and not self.layout.is_project
        if has_result and not self.layout.whole_mask(entry).exists():
            # Deleting a result is the way to ask for a new one.
            entry.has_mask = False
            entry.segmented_by = entry.mask_suffix = ""
            entry.summary = entry.tile_shape = entry.header = None
            self.database.forget_labels(entry)
            image = self._image(entry)
        annotation = self._load(entry, image)
        return annotation, self.take_corrections(entry, annotation)

    def take_corrections(self, entry: Entry, annotation: Annotation) -> str | None:
        """Take in the masks that were changed outside, and return a notice for the user."""
        # Masks that outlived their states are not the user's word that they are right.
        trusts_new = self.layout.is_project and not self.choices.has_lost_states
        return self.masks.take_corrections(
            entry, annotation, self.choices.classes, trusts_new=trusts_new
        )

    def save(self, entry: Entry, labels: LabelMap, regions: Iterable[Region]) -> None:
        """Save the blocks of some regions, whole or not at all. The mask files are not written."""
        keys = {BlockKey.of(block) for region in regions for block in region.blocks()}
        entry.tile_shape = labels.tile_shape
        entry.summary = None
        self.database.save(entry, {key: labels.blocks[key] for key in keys & labels.blocks.keys()})

    def _look_at_unseen_images(self) -> None:
        """Check the images that were missing when their labels were upgraded."""
        for entry in self.entries:
            path = None if entry.identity else self.path_of(entry)
            if path and entry.header:
                with suppress(FewshotError):
                    image = peek_image(path, as_stored=True)
                    if image.shape == self._image(entry).shape:
                        entry.header = ImageHeader.of(image, as_stored=True)
                    else:
                        entry.identity = LOST

    def _image(self, entry: Entry) -> Image:
        """Return an entry's image, whose file is opened now only if it is new."""
        source = self.source_of(entry)
        is_run = not self.layout.is_project
        if entry.header and entry.header.revision < READERS_REVISION:
            _describe_again(entry, source)
        is_untouched = is_run and not (entry.has_mask or entry.segmented_by)
        if entry.header is None or (is_untouched and entry.id in self._linked):
            # A run is about to read the pixels, while a project only lists them.
            if is_run or source.set_name:
                opened = open_cached(FileVersion(source, entry.signature))
            else:
                opened = peek_image(source.path)
            entry.header = ImageHeader.of(self.name_axes(opened))
            entry.mask_suffix = "" if is_run else entry.mask_suffix
        image = deferred_image(source, entry.signature, entry.header)
        if not entry.mask_suffix:
            entry.mask_suffix = mask_suffix(image, source.path)
            if (
                entry.mask_suffix == ".png"
                and max(self.choices.classes, default=0) > _MAX_PNG_LABEL
            ):
                entry.mask_suffix = ".tif"
        return image

    def _load(self, entry: Entry, image: Image) -> Annotation:
        name = entry.name if self.layout.is_project else entry.mask_stem
        return Annotation(name, image, self.database.blocks(entry), entry.tile_shape)

    def _release_names(
        self, matches: Matches, sources: Mapping[Path, Source], links: Links
    ) -> None:
        """Clear away the masks of images that were renamed or replaced, to free their names."""
        for path, entry in matches.displaced.items():
            kept = self._release(entry, is_renamed=False)
            entry.location = None
            links.notices[path] = f"{sources[path].name.name} is not the image that it was."
            if kept:
                links.notices[path] += f" The corrected mask of the earlier one is now {kept[0]}."
        present = set(map(canonical, matches.contents))
        for path, entry in matches.entries.items():
            if Path(entry.name).name == sources[path].name.name:
                continue
            # If another image has the old name now, a changed mask there may be that one's.
            if entry.header and entry.mask_stem and self.path_of(entry) not in present:
                with suppress(FewshotError):
                    self.take_corrections(entry, self._load(entry, self._image(entry)))
            if kept := self._release(entry, is_renamed=True):
                links.notices[path] = f"{entry.name} is now {path.name}. Set aside {kept[0]}."

    def _release(self, entry: Entry, *, is_renamed: bool) -> list[Path]:
        kept = []
        if entry.header and entry.mask_stem and entry.mask_suffix:
            labels = self._load(entry, self._image(entry))
            kept = self.masks.release(entry, labels, is_renamed=is_renamed)
        entry.mask_stem = ""
        return kept


def _describe_again(entry: Entry, source: Source) -> None:
    """Bring an earlier release's header up to date. Its labels lie on the file as it is stored."""
    assert entry.header is not None
    entry.header = entry.header.model_copy(update={"as_stored": True})
    with suppress(FewshotError, OSError):
        if signature(source.files) == entry.signature:
            entry.header = ImageHeader.of(peek_image(source.path, as_stored=True), as_stored=True)
