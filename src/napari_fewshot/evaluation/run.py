"""Run a data set's episodes. The method gets arrays only: no query's mask, and no name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.episodes import Episode, list_episodes
from napari_fewshot.evaluation.journal import Journal
from napari_fewshot.evaluation.published import open_dataset
from napari_fewshot.evaluation.scores import Summary, Tally, summarise
from napari_fewshot.images.axes import Planes
from napari_fewshot.segmenter import fit, resolve_settings


class ClassReport(Summary):
    name: str


class Report(Summary):
    method: str
    settings: dict[str, Any]
    device: str
    shots: int
    classes: list[ClassReport]


def evaluate(
    folder: Path,
    method: str,
    options: Mapping[str, Any],
    *,
    shots: int = 1,
    limit: int | None = None,
    seed: int = 0,
    fold: int = 0,
) -> Report:
    dataset = open_dataset(folder, fold)
    if type(dataset) is not Dataset:
        options = {"tiling": "whole", **options}  # As in the papers.
    episodes = list_episodes(dataset, shots, limit, seed)
    settings, device = resolve_settings(method, options)
    named = [
        Path(value) for value in settings.model_dump().values() if isinstance(value, str | Path)
    ]
    local_weights = [path.stat().st_mtime_ns for path in named if path.exists()]
    journal = Journal(
        dataset.version(), method, settings.model_dump(), local_weights, device.description
    )

    tallies: dict[tuple[int, str], list[Tally]] = {}
    for done, episode in enumerate(episodes):
        report("Episodes", done, len(episodes))
        if (tally := journal.recall(episode)) is None:
            tally = run_episode(
                dataset, episode, lambda references: fit(references, method, **options).predict
            )
            journal.record(episode, tally)
        tallies.setdefault((episode.class_number, episode.class_name), []).append(tally)
    journal.discard()

    return Report(
        **summarise(list(tallies.values())).model_dump(),
        method=method,
        settings=settings.model_dump(mode="json"),
        device=device.description,
        shots=shots,
        classes=[
            ClassReport(name=name, **summarise([each]).model_dump())
            for (_, name), each in tallies.items()
        ],
    )


def run_episode(
    dataset: Dataset, episode: Episode, learn: Callable[[Any], Callable[[Planes], Any]]
) -> Tally:
    """`learn` takes the pairs of image and mask, and returns the function that segments an image."""
    from napari_fewshot.features.cache import embeddings

    references = [dataset.read(key, episode.label) for key in episode.references]
    for key, (_, mask) in zip(episode.references, references, strict=True):
        if not mask.any():
            raise FewshotError(
                f"The mask of reference {key} has no pixel of value {episode.label}."
            )
    start = perf_counter()
    predict = learn(references)
    tally = Tally(fit_seconds=perf_counter() - start)
    for number, key in enumerate(episode.queries + episode.absent):
        image, truth = dataset.read(key, episode.label)
        computed, start = embeddings.computed, perf_counter()
        found = predict(image) > 0
        if embeddings.computed > computed:
            tally.image_seconds.append(perf_counter() - start)
        if number < len(episode.queries):
            tally.count(found, truth)
        else:
            tally.false_areas.append(float(found.mean()))
    return tally
