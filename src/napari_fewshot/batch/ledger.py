"""What earlier runs wrote into a folder, so that a rerun can resume and can tell a corrected file from its own."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from napari_fewshot.io.atomic import write_atomically

FOLDER = ".fewshot"


class Entry(BaseModel):
    recipe: str = ""
    """Stands for the segmenter, the input's version and the options."""
    checksums: dict[str, list[str]] = {}
    """For each file, its present checksum and then the one before, as a run may be killed between the two."""
    areas: dict[int, float] = {}
    unit: str = ""
    doubt: float | None = None
    tile: tuple[int, int] | None = None
    note: str | None = None


class Ledger:
    """The part for one input. Losing it is safe: results are then kept, as if they were corrected."""

    def __init__(self, output: Path, stem: str) -> None:
        self._output, self._file = output, output / FOLDER / f"{stem}.json"
        self.thumbnail = output / FOLDER / f"{stem}.jpg"
        try:
            self.entry = Entry.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            self.entry = Entry()

    def is_finished(self, recipe: str) -> bool:
        files = self.entry.checksums.items()
        return self.entry.recipe == recipe and all(
            checksum(self._output / name) == sums[0] for name, sums in files
        )

    def may_replace(self, path: Path) -> bool:
        return not path.exists() or checksum(path) in self.entry.checksums.get(path.name, [])

    def record(self, entry: Entry, drafts: dict[Path, Path]) -> None:
        """Call this before the drafts replace their files."""
        sums = {path.name: [checksum(draft), checksum(path)] for path, draft in drafts.items()}
        self.entry = entry.model_copy(update={"checksums": entry.checksums | sums})
        write_atomically(self._file, self.entry.model_dump_json().encode())


def version(path: Path) -> str:
    stats = [(file.stat().st_size, file.stat().st_mtime_ns) for file in _files(path)]
    return hashlib.sha256(repr((path.name, stats)).encode()).hexdigest()


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    for file in _files(path):
        with file.open("rb") as content:
            digest.update(
                str(file.relative_to(path)).encode()
                + hashlib.file_digest(content, "sha256").digest()
            )
    return digest.hexdigest()


def _files(path: Path) -> list[Path]:
    return [
        file for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()
    ]
