"""The one file that holds a store's predictions, edits and states, so they cannot part ways."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.prediction import Doubt
from napari_fewshot.core.region import Box
from napari_fewshot.store.blocks import Block, BlockKey, Packed, Predicted
from napari_fewshot.store.records import FORMAT_VERSION, Entry

_SCHEMA = f"""
BEGIN;
CREATE TABLE images (id INTEGER PRIMARY KEY, entry TEXT NOT NULL);
CREATE TABLE blocks (
    image INTEGER, place TEXT, facts TEXT NOT NULL, labels BLOB, uncertainty BLOB, edits BLOB,
    PRIMARY KEY (image, place)
);
CREATE TABLE files (image INTEGER, part TEXT, versions TEXT NOT NULL, PRIMARY KEY (image, part));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_BlockRow = tuple[str, str, bytes | None, bytes | None, bytes | None]


class FileVersion(NamedTuple):
    """A state of a file that the store knows."""

    digest: str
    made_from: str
    """The version of the labels that it shows."""


class Database:
    """An SQLite file. Each call is one transaction, and any thread may make it."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        self._lock = threading.RLock()
        # The store has its own lock, and some drives offer SQLite none.
        mode = "immutable=1" if read_only else "nolock=1"
        with self._explaining_errors():
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?{mode}", uri=True, check_same_thread=False
            )
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            self.is_new = version == 0
            if self.is_new and not read_only:
                self._connection.executescript(_SCHEMA)
        if version > FORMAT_VERSION:
            raise FewshotError(
                f"{path} has format version {version}. Upgrade napari-fewshot to open it."
            )

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            self._connection.close()

    def entries(self) -> list[Entry]:
        """Read every image's entry."""
        with self._transaction() as database:
            rows = database.execute("SELECT entry FROM images ORDER BY id").fetchall()
        return [Entry.model_validate(json.loads(text)) for (text,) in rows]

    def blocks(self, entry: Entry) -> dict[BlockKey, Block]:
        """Read an image's blocks."""
        query = "SELECT place, facts, labels, uncertainty, edits FROM blocks WHERE image = ?"
        with self._transaction() as database:
            return dict(map(_decode_block, database.execute(query, (entry.id,))))

    def save(self, entry: Entry, blocks: Mapping[BlockKey, Block] | None = None) -> None:
        """Write an entry, and those of its blocks that changed."""
        rows = [(entry.id, *_encode_block(key, block)) for key, block in (blocks or {}).items()]
        with self._transaction() as database:
            database.executemany("REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?)", rows)
            _write_entries(database, [entry])

    def save_entries(self, entries: Iterable[Entry]) -> None:
        """Write several entries at once."""
        with self._transaction() as database:
            _write_entries(database, entries)

    def forget_labels(self, entry: Entry) -> None:
        """Delete an image's blocks, and write its entry."""
        with self._transaction() as database:
            database.execute("DELETE FROM blocks WHERE image = ?", (entry.id,))
            _write_entries(database, [entry])

    def file_versions(self) -> dict[tuple[int, str], list[FileVersion]]:
        """Read the known versions of each file, by its image's id and its part."""
        with self._transaction() as database:
            rows = database.execute("SELECT image, part, versions FROM files").fetchall()
        return {
            (image, part): [FileVersion(*version) for version in json.loads(versions)]
            for image, part, versions in rows
        }

    def save_file_versions(self, image: int, part: str, versions: list[FileVersion]) -> None:
        """Write the known versions of one file."""
        row = (image, part, json.dumps(versions))
        with self._transaction() as database:
            database.execute("REPLACE INTO files VALUES (?, ?, ?)", row)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining_errors(), self._connection:
            yield self._connection

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in _DAMAGE_CODES:
                raise FewshotError(
                    f"{self._path} is damaged ({error}). Move it away: "
                    "the masks then open as they are, and no run changes them."
                ) from error
            raise FewshotError(f"Cannot write {self._path}: {error}.") from error


def _write_entries(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    # Python's own JSON can hold a file name that is not valid Unicode.
    rows = [(entry.id, json.dumps(entry.model_dump())) for entry in entries]
    database.executemany("REPLACE INTO images VALUES (?, ?)", rows)


def _encode_block(key: BlockKey, block: Block) -> _BlockRow:
    predicted = block.predicted
    labels = predicted.labels if predicted else None
    uncertainty = predicted.uncertainty if predicted else None
    facts = {
        "arrays": [
            part and (part.shape, part.highest) for part in (labels, uncertainty, block.edits)
        ],
        "doubt": predicted and predicted.doubt,
        "is_reference": bool(predicted and predicted.is_reference),
        "edited_at": block.edited_at,
        "accepted_at": block.accepted_at,
        "is_kept": block.is_kept,
    }
    return (
        json.dumps(key),
        json.dumps(facts),
        labels.content if labels else None,
        uncertainty.content if uncertainty else None,
        block.edits.content if block.edits else None,
    )


def _decode_block(row: _BlockRow) -> tuple[BlockKey, Block]:
    position, box = json.loads(row[0])
    facts = json.loads(row[1])
    labels, uncertainty, edits = (
        Packed(content, tuple(layout[0]), layout[1]) if content else None
        for content, layout in zip(row[2:], facts["arrays"], strict=True)
    )
    doubt = Doubt(*facts["doubt"]) if facts["doubt"] else None
    predicted = Predicted(labels, doubt, uncertainty, facts["is_reference"]) if labels else None
    block = Block(predicted, edits, facts["edited_at"], facts["accepted_at"], facts["is_kept"])
    return BlockKey(tuple(position), Box(*box)), block
