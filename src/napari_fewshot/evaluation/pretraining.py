"""Meta-train MPA's network on a labelled folder, as a start for later adaptations."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.episodes import Episode, draw_episodes
from napari_fewshot.evaluation.published import open_dataset
from napari_fewshot.methods.mpa.settings import PRETRAINING_STEPS, MpaSettings
from napari_fewshot.pipeline.predictor import resolve_settings
from napari_fewshot.pipeline.references import find_references
from napari_fewshot.pipeline.training import prepare_references

_LEARNING_RATE_FACTOR = 2  # Over the adaptation's, as in the paper.


def pretrain(folder: Path, output: Path, options: Mapping[str, object]) -> None:
    """Train on a folder's one-shot episodes with MPA's `options`, and save the start."""
    dataset = open_dataset(folder)
    resolved, device = resolve_settings("mpa", {"steps": PRETRAINING_STEPS, **options})
    settings = cast(MpaSettings, resolved)
    if settings.steps == 0:
        raise FewshotError("Pretraining needs at least one step.")
    if "learning_rate" not in options:
        learning_rate = _LEARNING_RATE_FACTOR * settings.learning_rate
        settings = settings.model_copy(update={"learning_rate": learning_rate})

    from napari_fewshot.features.device import explaining_out_of_memory
    from napari_fewshot.methods.mpa.meta_training import BATCH, meta_train

    episodes = draw_episodes(dataset, shots=1, count=BATCH * settings.steps, seed=settings.seed)
    with explaining_out_of_memory(device):
        meta_train(settings, device, _batches(dataset, episodes, BATCH), output)


def _batches(
    dataset: Dataset, episodes: Sequence[Episode], batch_size: int
) -> Iterator[list[LabelledTile]]:
    """Yield the tiles of a few episodes at a time: each one's reference, and then its query."""
    for start in range(0, len(episodes), batch_size):
        tiles: list[LabelledTile] = []
        for episode in episodes[start : start + batch_size]:
            for key in episode.references + episode.queries:
                pair = LabelledImage(*dataset.read(key, episode.label))
                references = find_references([pair], "classes").references
                tiles += prepare_references(references).tiles
        yield tiles
