"""The finished episodes of an evaluation, kept on disk until it ends, so that an interrupted one resumes."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ValidationError

from napari_fewshot.evaluation.episodes import Episode
from napari_fewshot.evaluation.scores import Tally
from napari_fewshot.io.atomic import write_atomically


class Journal:
    def __init__(self, *conditions: object) -> None:
        """`conditions` is all that the scores depend on, but for the episode."""
        name = _digest((version("napari-fewshot"), conditions))
        self._folder = user_cache_path("napari-fewshot") / "evaluations" / name

    def recall(self, episode: Episode) -> Tally | None:
        try:
            return Tally.model_validate_json(self._file(episode).read_bytes())
        except (OSError, ValidationError):
            return None

    def record(self, episode: Episode, tally: Tally) -> None:
        write_atomically(self._file(episode), tally.model_dump_json().encode())

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _file(self, episode: Episode) -> Path:
        return self._folder / f"{_digest(episode)}.json"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
