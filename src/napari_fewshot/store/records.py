"""What a store notes besides labels. These are saved as JSON, so their fields are a format."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from napari_fewshot.core.arrays import PlaneShape
from napari_fewshot.core.errors import FewshotError, one_line
from napari_fewshot.io.atomic import write_atomically
from napari_fewshot.io.deferred import ImageHeader
from napari_fewshot.methods import DEFAULT_METHOD
from napari_fewshot.pipeline.references import LabelKind

FORMAT_VERSION = 2
LOST = "lost"
"""The identity of an image that was never seen and has been replaced. It matches no file."""


class Location(BaseModel, frozen=True):
    """Where a file is, so that it is found whether the store moves with it or without it."""

    relative: str = ""
    absolute: str = ""

    @classmethod
    def of(cls, file: Path, folder: Path) -> Self:
        """Note a file's place, as seen from a store's folder."""
        file = canonical(file)
        if file.parent == folder.resolve().parent:  # A project's images always move with it.
            return cls(relative=f"../{file.name}")
        with suppress(ValueError):  # On Windows, there is no way to another drive.
            relative = Path(os.path.relpath(file, folder.resolve())).as_posix()
            return cls(relative=relative, absolute=str(file))
        return cls(absolute=str(file))

    def find(self, folder: Path) -> Path:
        """Return where the file is now or, if it is gone, where it was."""
        nearby = Path(os.path.normpath(folder.resolve() / self.relative))
        is_nearby = self.relative and (nearby.exists() or not self.absolute)
        return nearby if is_nearby else Path(self.absolute)


def canonical(file: Path) -> Path:
    """Return one spelling for a file's path. A link keeps its own name."""
    return file.parent.resolve() / file.name


class Summary(BaseModel, frozen=True):
    """An image's row in the table of results."""

    pixel_counts: dict[int, int]
    doubt: float | None
    is_corrected: bool


class Entry(BaseModel):
    """One image that a store has labels for."""

    id: int
    location: Location | None
    """None once another image has taken its place. Its labels then wait for it to come back."""
    name: str
    """Its path as the user gave it."""
    is_set: bool = False
    """Whether it is a series or a scene of several files. `location` is then the first one's."""
    identity: str = ""
    """A checksum of its content. Empty until it has been seen."""
    signature: str = ""
    """While this holds, so does the identity."""
    header: ImageHeader | None = None
    tile_shape: PlaneShape | None = None
    mask_stem: str = ""
    mask_suffix: str = ""
    has_mask: bool = False
    """Whether its mask has been written, so that one that is missing was deleted."""
    segmented_by: str = ""
    """The fingerprint of the segmenter of the last folder run that finished it."""
    summary: Summary | None = None


class StoredReference(BaseModel, frozen=True):
    """A reference of the last folder run, which the window goes on learning from."""

    image: Location
    identity: str
    """Of the image, as another may take its name."""
    labels: Location
    kind: LabelKind = "auto"
    class_field: str | None = None


class Choices(BaseModel):
    """What the user chose for all of a store's images."""

    format_version: int = FORMAT_VERSION
    method: str = DEFAULT_METHOD
    options: dict[str, Any] = {}
    threshold: float = Field(default=0.5, gt=0, lt=1)
    class_names: dict[int, str] = {}
    classes: tuple[int, ...] = ()
    """Those of the last segmenter."""
    references: tuple[StoredReference, ...] = ()
    has_lost_states: bool = False
    """Set from the loss of the database until every mask has been taken in again."""

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read the choices, or take the defaults if there is no file."""
        if not file.exists():
            return cls()
        try:
            content = file.read_text("utf-8-sig", "replace")
            version = _Version.model_validate_json(content).format_version
            if version <= FORMAT_VERSION:
                return cls.model_validate_json(content)
        except (OSError, ValidationError) as error:
            raise damaged(file, error) from error
        raise FewshotError(
            f"{file} has format version {version}. Upgrade napari-fewshot to open it."
        )

    def write(self, file: Path) -> None:
        """Write the choices, whole or not at all."""
        write_atomically(file, self.model_dump_json(indent=1).encode())


class _Version(BaseModel):
    """The one field that every format has."""

    format_version: int


def damaged(file: Path, error: OSError | ValidationError) -> FewshotError:
    """Make the error for a settings file that cannot be used, naming the field at fault."""
    cause = one_line(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        cause = f"{field}: {first['msg']}" if field else first["msg"]
    return FewshotError(
        f"{file} is damaged ({cause}). Mend it, or move it away, which changes no mask."
    )
