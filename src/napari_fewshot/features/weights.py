"""Find a network's weights: in a folder, in the model hub's cache, or by downloading them."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from io import StringIO
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from tqdm import tqdm

from napari_fewshot.core.errors import CancelledError, FewshotError, one_line
from napari_fewshot.core.progress import is_watched, report
from napari_fewshot.features.pins import PINS

CONFIG_FILE = "config.json"
TENSOR_FILE = "model.safetensors"

_MODEL_FILES = (CONFIG_FILE, TENSOR_FILE)
_CHECKPOINT_SUFFIXES = (".pth", ".pt")
_MEGABYTE = 1e6
# The hub's cache names a large file by its SHA-256, and links to it from each revision's folder.
_HUB_BLOB = re.compile(r".*/models--[^/]+/blobs/[0-9a-f]{64}")


@dataclass(frozen=True)
class Weights:
    """A network's files on this computer."""

    name: str
    """What the user gave: a hub name or a path."""
    path: Path
    """A folder with `CONFIG_FILE` and `TENSOR_FILE`, or a single checkpoint file."""
    version: str
    """Changes whenever the files do, so that nothing stale is served for them."""

    @property
    def digest(self) -> str:
        """The SHA-256 of the tensors' file, which identifies the weights on any computer."""
        file = self.path if self.path.is_file() else self.path / TENSOR_FILE
        try:
            return _sha256(*_stamp(file))
        except OSError as error:
            raise FewshotError(f"Cannot read {file}: {error.strerror}.") from error

    def damaged(self, cause: str) -> FewshotError:
        """Make the error that says these files cannot be used, and what to do about it."""
        is_users_own = self.path == Path(self.name).expanduser()
        advice = "Replace them" if is_users_own else "Delete that folder to fetch them again"
        return FewshotError(
            f"The weights in {self.path} are damaged or of another model ({cause}). {advice}."
        )


def find_weights(name: str) -> Weights:
    """Find the weights at a local path or under a hub name. Download only what the cache lacks."""
    path = Path(name).expanduser()
    if path.is_file():
        return Weights(name, path, _version([path]))
    if path.suffix in _CHECKPOINT_SUFFIXES:
        raise FewshotError(f"There is no file {path}.")
    if not path.is_dir():
        path = _folder_from_hub(name)
    missing = [file for file in _MODEL_FILES if not (path / file).is_file()]
    if missing:
        raise FewshotError(
            f"The model folder {path} lacks {' and '.join(missing)}. "
            "Copy all of a model's files there."
        )
    return Weights(name, path, _version([path / file for file in _MODEL_FILES]))


def pinned_digest(name: str) -> str | None:
    """Return the digest of a hub model's pinned weights, or None if `name` is not pinned."""
    return PINS[name].digest if name in PINS else None


def _revision(name: str) -> str:
    return PINS[name].commit if name in PINS else "main"


@cache
def _sha256(real_path: str, _size: int, _modified: int) -> str:
    """Hash a file, once for each of its sizes and times of change."""
    path = Path(real_path)
    if _HUB_BLOB.fullmatch(path.as_posix()):
        return path.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _version(files: list[Path]) -> str:
    return repr([_stamp(file) for file in files])


def _stamp(file: Path) -> tuple[str, int, int]:
    """Return a file's real path, size and time of change, which identify it without reading it."""
    status = file.stat()
    return str(file.resolve()), status.st_size, status.st_mtime_ns


def _folder_from_hub(name: str) -> Path:
    """Return a model's folder in the hub's cache, downloading its files if need be."""
    try:
        validate_repo_id(name)
    except HFValidationError:
        raise FewshotError(
            f"'{name}' is neither an existing path nor a model name such as owner/model."
        ) from None
    revision = _revision(name)
    config = try_to_load_from_cache(name, CONFIG_FILE, revision=revision)
    tensors = try_to_load_from_cache(name, TENSOR_FILE, revision=revision)
    if isinstance(config, str) and isinstance(tensors, str):
        return Path(tensors).parent
    try:
        _download(name, CONFIG_FILE, revision)
        return _download(name, TENSOR_FILE, revision).parent
    except CancelledError:
        raise
    except Exception as error:  # The hub passes on the errors of its HTTP client and of the disk.
        raise FewshotError(
            f"Cannot download {name}. Fetch {' and '.join(_MODEL_FILES)} from "
            f"https://huggingface.co/{name}/tree/{revision} into a folder, and give that "
            f"folder in place of the name. Cause: {one_line(error)}"
        ) from error


def _download(name: str, file: str, revision: str) -> Path:
    """Download one file into the hub's cache, reporting progress to whoever watches."""
    if not is_watched():
        return Path(hf_hub_download(name, file, revision=revision))  # With the hub's own bar.

    task = f"Downloading {name} (MB)"

    class ReportingBar(tqdm):  # type: ignore[type-arg]
        """A progress bar that prints nothing, and calls `report` instead."""

        monitor_interval = 0  # Otherwise tqdm leaves a thread running.

        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, file=StringIO(), disable=False)

        def update(self, n: float | None = 1) -> None:
            """Count `n` more bytes."""
            super().update(n or 0)
            report(task, int(self.n / _MEGABYTE), int((self.total or 0) / _MEGABYTE))

    report(task)
    # Plain HTTP updates the bar on this thread, where a cancel can stop it. Xet has its own.
    was_xet_disabled = constants.HF_HUB_DISABLE_XET
    constants.HF_HUB_DISABLE_XET = True
    try:
        return Path(hf_hub_download(name, file, revision=revision, tqdm_class=ReportingBar))
    finally:
        constants.HF_HUB_DISABLE_XET = was_xet_disabled
