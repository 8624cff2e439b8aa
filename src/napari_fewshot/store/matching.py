"""Match a store's entries to image files by their content, whatever they are called now."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from napari_fewshot.core.identity import content_digest, signature
from napari_fewshot.core.image import Source
from napari_fewshot.core.progress import report
from napari_fewshot.io.reading import images_in, source_of
from napari_fewshot.store.records import Entry, canonical


class Content(NamedTuple):
    """What an image's files hold now."""

    identity: str
    signature: str


@dataclass
class Matches:
    """What a store knows of some images. By each image's path as it was given."""

    contents: dict[Path, Content] = field(default_factory=dict)
    """Of every image that can be read."""
    unreadable: dict[Path, str] = field(default_factory=dict)
    entries: dict[Path, Entry] = field(default_factory=dict)
    """Of the images that the store knows, under this name or another."""
    displaced: dict[Path, Entry] = field(default_factory=dict)
    """The entries whose image is gone, and whose path another image has now."""


def match_entries(sources: Sequence[Source], entries: Sequence[Entry], folder: Path) -> Matches:
    """Find each image's entry. `folder` is the store's own."""
    places = {entry.id: entry.location.find(folder) for entry in entries if entry.location}
    by_place = {places[entry.id]: entry for entry in entries if entry.id in places}
    matches = Matches()
    for done, source in enumerate(sources):
        report("Checking the files", done, len(sources))
        entry = by_place.get(canonical(source.path))
        try:
            content = matches.contents[source.path] = _content(source, entry)
        except OSError as error:
            matches.unreadable[source.path] = f"Cannot read {source.path}: {error.strerror}."
            continue
        if entry and entry.identity in (content.identity, ""):
            matches.entries[source.path] = entry

    matched = {entry.id for entry in matches.entries.values()}
    waiting: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.id not in matched:
            waiting.setdefault(entry.identity, []).append(entry)
    for path, content in matches.contents.items():
        candidates = [] if path in matches.entries else waiting.get(content.identity, [])
        # Of several copies, take the one with the same name.
        for entry in sorted(candidates, key=lambda entry: Path(entry.name).name != path.name):
            if entry.id not in matched and _has_left(entry, places.get(entry.id)):
                matches.entries[path] = entry
                matched.add(entry.id)
                break

    for path in matches.contents:
        entry = by_place.get(canonical(path))
        if entry and entry.id not in matched:
            matches.displaced[path] = entry
    return matches


def as_known(sources: Sequence[Source], entries: Sequence[Entry], folder: Path) -> list[Source]:
    """Take apart each set whose files a store has as images of their own, so their work stays."""
    singles = {
        entry.location.find(folder)
        for entry in entries
        if entry.location and entry.has_mask and not entry.is_set
    }
    known = []
    for source in sources:
        count = sum(canonical(file) in singles for file in source.files) if source.set_name else 0
        known += source.apart() if count else [source]
    return known


def source_at(path: Path, entry: Entry) -> Source:
    """Find the files of an entry's image, which begins at `path`."""
    if entry.is_set and path.parent.is_dir():
        sets = (source for source in images_in(path.parent) if source.set_name)
        return next((source for source in sets if path in source.files), source_of(path))
    return source_of(path)


def _content(source: Source, entry: Entry | None) -> Content:
    """Read an image's files only if they were touched since `entry` was made."""
    present = signature(source.files)
    if entry and entry.identity and entry.signature == present:
        return Content(entry.identity, present)
    return Content(content_digest(source.files), present)


def _has_left(entry: Entry, place: Path | None) -> bool:
    """Tell an image that was moved from one that was copied."""
    try:
        return place is None or _content(source_at(place, entry), entry).identity != entry.identity
    except OSError:
        return True
