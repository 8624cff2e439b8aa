"""Find a network's weights: in a folder, in the model hub's cache, or by downloading them."""

from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from tqdm import tqdm

from napari_fewshot.core.errors import CancelledError, FewshotError, one_line
from napari_fewshot.core.progress import is_watched, report

_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Weights:
    name: str
    path: Path
    """A folder with the two `_FILES`, or a single checkpoint file."""
    version: str
    """Changes whenever the files do, so that nothing stale is served for them."""

    def damaged(self, cause: str) -> FewshotError:
        again = (
            "Replace them"
            if self.path == Path(self.name).expanduser()
            else "Delete that folder to fetch them again"
        )
        return FewshotError(
            f"The weights in {self.path} are damaged or of another model ({cause}). {again}."
        )


def find_weights(name: str) -> Weights:
    """`name` is a local path or a hub name. The network is used only for what the cache lacks."""
    path = Path(name).expanduser()
    if path.is_file():
        return Weights(name, path, _version([path]))
    if path.suffix in (".pth", ".pt"):
        raise FewshotError(f"There is no file {path}.")
    if not path.is_dir():
        path = _from_hub(name)
    if missing := [file for file in _FILES if not (path / file).is_file()]:
        raise FewshotError(
            f"The model folder {path} lacks {' and '.join(missing)}. Copy all of a model's files there."
        )
    return Weights(name, path, _version([path / file for file in _FILES]))


def _version(files: list[Path]) -> str:
    return repr(
        [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    )


def _from_hub(name: str) -> Path:
    try:
        validate_repo_id(name)
    except HFValidationError:
        raise FewshotError(
            f"'{name}' is neither an existing path nor a model name such as owner/model."
        ) from None
    cached = [try_to_load_from_cache(name, file) for file in _FILES]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    try:
        return [_download(name, file) for file in _FILES][-1].parent
    except CancelledError:
        raise
    except Exception as error:  # The hub passes on the errors of its HTTP client and of the disk.
        raise FewshotError(
            f"Cannot download {name}. Fetch {' and '.join(_FILES)} from https://huggingface.co/{name} into a "
            f"folder, and give that folder in place of the name. Cause: {one_line(error)}"
        ) from error


def _download(name: str, file: str) -> Path:
    if not is_watched():
        return Path(hf_hub_download(name, file))  # With the hub's own progress bar.

    class ReportingBar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # Otherwise tqdm leaves a thread running.

        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=StringIO(), disable=False)

        def update(self, n: float | None = 1) -> None:
            super().update(n or 0)
            report(f"Downloading {name} (MB)", int(self.n / 1e6), int((self.total or 0) / 1e6))

    report(f"Downloading {name} (MB)")
    # Plain HTTP updates the bar on this thread, where a cancel can stop it. Xet does so on its own threads.
    was_disabled, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        return Path(hf_hub_download(name, file, tqdm_class=ReportingBar))
    finally:
        constants.HF_HUB_DISABLE_XET = was_disabled
