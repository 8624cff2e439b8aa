"""A folder that keeps the work on many images: a run's results, or a project."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.region import Region
from napari_fewshot.io.deferred import ImageHeader, deferred_image, open_cached
from napari_fewshot.io.reading import mask_suffix, peek_image
from napari_fewshot.store import format_1
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.blocks import BlockKey
from napari_fewshot.store.database import Database
from napari_fewshot.store.label_map import LabelMap
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.locking import lock_store
from napari_fewshot.store.masks import Masks
from napari_fewshot.store.matching import Matches, match_entries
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
        with ExitStack() as cleanup:
            cleanup.callback(lock_store(layout).release)
            self.choices = Choices.read(layout.choices)
            self.upgrade_notices = format_1.upgrade(layout, self.choices, sources)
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

    def link(self, sources: Sequence[Source]) -> Links:
        """Find or make each image's entry. Labels follow an image's content, not its name."""
        self._look_at_unseen_images()
        matches = match_entries(sources, self.entries, self.layout.folder)
        links = Links(failures=dict(matches.unreadable))
        self._release_names(matches, links)
        next_id = max((entry.id for entry in self.entries), default=0) + 1
        for path, content in matches.contents.items():
            entry = matches.entries.get(path)
            if entry is None:
                entry = Entry(id=next_id, location=None, name="")
                self.entries.append(entry)
                next_id += 1
            entry.location = Location.of(path, self.layout.folder)
            entry.name = path.name if self.layout.is_project else str(path)
            entry.identity, entry.signature = content
            links.entries[path] = entry
        unnamed = [path for path, entry in links.entries.items() if not entry.mask_stem]
        named = [entry for entry in self.entries if entry.mask_stem]
        taken = {place: entry.mask_stem for entry in named if (place := self.path_of(entry))}
        for path, stem in self.layout.mask_stems(unnamed, taken).items():
            links.entries[path].mask_stem = stem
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
            entry.summary = entry.tile_shape = None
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
                    image = peek_image(path)
                    if image.shape == self._image(entry).shape:
                        entry.header = ImageHeader.of(image)
                    else:
                        entry.identity = LOST

    def _image(self, entry: Entry) -> Image:
        """Return an entry's image, whose file is opened now only if it is new."""
        path = Path(entry.name)  # So that an error names it as the user did.
        place = self.path_of(entry)
        if place and place != canonical(path):
            path = place
        if entry.header is None:
            # A run is about to read the pixels, while a project only lists them.
            is_run = not self.layout.is_project
            opened = open_cached(path, entry.signature) if is_run else peek_image(path)
            entry.header = ImageHeader.of(opened)
        image = deferred_image(Source(path, (path,)), entry.signature, entry.header)
        if not entry.mask_suffix:
            entry.mask_suffix = mask_suffix(image, path)
            if (
                entry.mask_suffix == ".png"
                and max(self.choices.classes, default=0) > _MAX_PNG_LABEL
            ):
                entry.mask_suffix = ".tif"
        return image

    def _load(self, entry: Entry, image: Image) -> Annotation:
        name = entry.name if self.layout.is_project else entry.mask_stem
        return Annotation(name, image, self.database.blocks(entry), entry.tile_shape)

    def _release_names(self, matches: Matches, links: Links) -> None:
        """Clear away the masks of images that were renamed or replaced, to free their names."""
        for path, entry in matches.displaced.items():
            kept = self._release(entry, is_renamed=False)
            entry.location = None
            links.notices[path] = f"{path.name} is not the image that it was."
            if kept:
                links.notices[path] += f" The corrected mask of the earlier one is now {kept[0]}."
        present = set(map(canonical, matches.contents))
        for path, entry in matches.entries.items():
            if Path(entry.name).name == path.name:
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
