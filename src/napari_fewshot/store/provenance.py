"""Tell the files that a store wrote from anyone else's, which it must never replace."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.identity import content_digest
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.reading import stem_of
from napari_fewshot.store.database import Database, FileVersion

NO_IMAGE = 0
"""Stands for an image's id, for the files of a whole folder."""


class OwnedFile(NamedTuple):
    """A file that a store writes. It is known by its image and its part, as its name may change."""

    path: Path
    image: int
    part: str


class Provenance:
    """The checksums of the files that a store wrote, or took in."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions = database.file_versions()

    def made_from(self, file: OwnedFile) -> str | None:
        """Return the version of the labels in a file, or None if it is missing or foreign."""
        version = self._present_version(file)
        return version.made_from if version else None

    def last_made_from(self, file: OwnedFile) -> str | None:
        """Return the version of the labels that was last written to a file, if any was."""
        versions = self._versions.get((file.image, file.part))
        return versions[0].made_from if versions else None

    def is_foreign(self, file: OwnedFile) -> bool:
        """Tell whether someone else has made or changed a file."""
        return file.path.exists() and self._present_version(file) is None

    def is_known(self, path: Path) -> bool:
        """Tell whether a file has the content of any that the store wrote, under any name."""
        digest = _digest(path)
        known = (version for versions in self._versions.values() for version in versions)
        return any(version.digest == digest for version in known)

    def adopt(self, file: OwnedFile, made_from: str) -> None:
        """Note that the store now has all that a foreign file holds."""
        self._record(file, [FileVersion(_digest(file.path), made_from)])

    def write(
        self, file: OwnedFile, made_from: str, draft: Callable[[Path], object]
    ) -> Path | None:
        """Have `draft` write a new version. A foreign one is set aside, and its name returned."""
        aside = None
        with replacing(file.path) as hidden:
            draft(hidden)
            versions = [FileVersion(_digest(hidden), made_from)]
            # The old version stays known, as the process may be killed before the file is replaced.
            if before := self._present_version(file):
                versions.append(before)
            elif file.path.exists():
                aside = set_aside(file.path, "changed elsewhere")
            self._record(file, versions)
        return aside

    def _present_version(self, file: OwnedFile) -> FileVersion | None:
        versions = self._versions.get((file.image, file.part))
        if not versions or not file.path.exists():
            return None
        digest = _digest(file.path)
        return next((version for version in versions if version.digest == digest), None)

    def _record(self, file: OwnedFile, versions: list[FileVersion]) -> None:
        self._database.save_file_versions(file.image, file.part, versions)
        self._versions[file.image, file.part] = versions


def set_aside(path: Path, reason: str) -> Path:
    """Rename a file to a free name that says why, and return that."""
    stem = stem_of(path) if stem_of(path) != path.name else path.stem
    suffix = path.name.removeprefix(stem)
    names = (path.with_name(f"{stem} {reason} {number}{suffix}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _digest(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    try:
        return content_digest(file for file in files if file.is_file())
    except OSError as error:
        raise FewshotError(f"Cannot read {path}: {error.strerror}.") from error
