"""Keep the finished episodes of an evaluation on disk, so that an interrupted one resumes."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ValidationError

from napari_fewshot.evaluation.episodes import Episode
from napari_fewshot.evaluation.scores import EpisodeResult
from napari_fewshot.io.atomic import write_atomically

_DIGEST_LENGTH = 32


class Journal:
    """The results of one evaluation so far, with a file for each episode."""

    def __init__(self, *conditions: object) -> None:
        """Open the journal for `conditions`: all that a result depends on but its episode."""
        name = _digest((version("napari-fewshot"), conditions))
        self._folder = user_cache_path("napari-fewshot") / "evaluations" / name

    def recall(self, episode: Episode) -> EpisodeResult | None:
        """Return an episode's result, if it was recorded and is undamaged."""
        try:
            return EpisodeResult.model_validate_json(self._file(episode).read_bytes())
        except (OSError, ValidationError):
            return None

    def record(self, episode: Episode, result: EpisodeResult) -> None:
        """Keep an episode's result."""
        write_atomically(self._file(episode), result.model_dump_json().encode())

    def discard(self) -> None:
        """Delete all the results, once the evaluation has ended."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _file(self, episode: Episode) -> Path:
        return self._folder / f"{_digest(episode)}.json"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_DIGEST_LENGTH]
