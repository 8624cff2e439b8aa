"""Meta-train MPA's network on a labelled folder, as a start for later adaptations."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.evaluation.episodes import draw_episodes
from napari_fewshot.evaluation.published import open_dataset
from napari_fewshot.images.examples import find_examples
from napari_fewshot.images.references import collect_references
from napari_fewshot.methods.mpa.settings import PRETRAINING_STEPS, MpaSettings
from napari_fewshot.segmenter import resolve_settings


def pretrain(folder: Path, output: Path, options: Mapping[str, Any]) -> None:
    """`options` are MPA's. The learning rate defaults to twice the adaptation's, as in the paper."""
    dataset = open_dataset(folder)
    resolved, device = resolve_settings("mpa", {"steps": PRETRAINING_STEPS, **options})
    settings = cast(MpaSettings, resolved)
    if settings.steps == 0:
        raise FewshotError("Pretraining needs at least one step.")
    if "learning_rate" not in options:
        settings = settings.model_copy(update={"learning_rate": 2 * settings.learning_rate})

    from napari_fewshot.features.device import explaining_out_of_memory
    from napari_fewshot.methods.mpa.meta_training import BATCH, meta_train

    episodes = draw_episodes(dataset, 1, BATCH * settings.steps, settings.seed)

    def batches() -> Iterator[list[LabelledTile]]:
        for start in range(0, len(episodes), BATCH):
            yield [
                collect_references(
                    find_examples([dataset.read(key, episode.label)], ["classes"])
                ).references[0]
                for episode in episodes[start : start + BATCH]
                for key in episode.references + episode.queries
            ]

    with explaining_out_of_memory(device):
        meta_train(settings, device, batches(), output)
