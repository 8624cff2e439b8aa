"""Run a data set's episodes. The method never gets a query's mask."""

from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter

from pydantic import JsonValue

from napari_fewshot.core.arrays import Array, Mask
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.progress import report
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.episodes import Episode, list_episodes
from napari_fewshot.evaluation.journal import Journal
from napari_fewshot.evaluation.published import PublishedDataset, open_dataset
from napari_fewshot.evaluation.scores import EpisodeResult, Summary, summarise
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.fitting import fit
from napari_fewshot.pipeline.predictor import resolve_settings

Predict = Callable[[Image], Array]
Learn = Callable[[list[tuple[Image, Mask]]], Predict]
"""Takes pairs of an image and its mask, and returns the function that segments an image."""


class ClassReport(Summary):
    """The scores of one class."""

    name: str


class Report(Summary):
    """The scores of a whole evaluation, and how it was run."""

    method: str
    settings: dict[str, JsonValue]
    device: str
    shots: int
    classes: list[ClassReport]


def evaluate(
    folder: Path,
    method: str,
    options: Mapping[str, object],
    *,
    shots: int = 1,
    limit: int | None = None,
    seed: int = 0,
    fold: int = 0,
) -> Report:
    """Score a method on a labelled folder. An interrupted evaluation resumes where it stopped."""
    dataset = open_dataset(folder, fold)
    if isinstance(dataset, PublishedDataset):
        options = {"tiling": "whole", **options}  # As in the papers.
    episodes = list_episodes(dataset, shots, limit, seed)
    settings, device = resolve_settings(method, options)
    journal = Journal(
        dataset.version(), method, settings.model_dump(), _file_dates(settings), device.description
    )

    def learn(references: list[tuple[Image, Mask]]) -> Predict:
        return fit(references, method, **options).predict  # type: ignore[arg-type]

    results: dict[tuple[int, str], list[EpisodeResult]] = {}
    for done, episode in enumerate(episodes):
        report("Episodes", done, len(episodes))
        result = journal.recall(episode)
        if result is None:
            result = run_episode(dataset, episode, learn)
            journal.record(episode, result)
        results.setdefault((episode.class_number, episode.class_name), []).append(result)
    journal.discard()

    classes = [
        ClassReport(name=name, **summarise([class_results]).model_dump())
        for (_, name), class_results in results.items()
    ]
    return Report(
        **summarise(list(results.values())).model_dump(),
        method=method,
        settings=settings.model_dump(mode="json"),
        device=device.description,
        shots=shots,
        classes=classes,
    )


def run_episode(dataset: Dataset, episode: Episode, learn: Learn) -> EpisodeResult:
    """Learn from an episode's references, and score and time the result on its other images."""
    from napari_fewshot.features.cache import embeddings

    references = [_read_reference(dataset, key, episode.label) for key in episode.references]
    start = perf_counter()
    predict = learn(references)
    result = EpisodeResult(fit_seconds=perf_counter() - start)
    for number, key in enumerate(episode.queries + episode.absent):
        image, truth = dataset.read(key, episode.label)
        encoded_before = embeddings.computed
        start = perf_counter()
        predicted = predict(image) > 0
        if embeddings.computed > encoded_before:  # A cached image would flatter the time.
            result.image_seconds.append(perf_counter() - start)
        if number < len(episode.queries):
            result.add_query(predicted, truth)
        else:
            result.false_areas.append(float(predicted.mean()))
    return result


def _read_reference(dataset: Dataset, key: str, label: int) -> tuple[Image, Mask]:
    image, mask = dataset.read(key, label)
    if not mask.any():
        raise FewshotError(f"The mask of reference {key} has no pixel of value {label}.")
    return image, mask


def _file_dates(settings: Settings) -> list[int]:
    """Return when the files that the settings name, such as local weights, were last changed."""
    values = settings.model_dump().values()
    paths = [Path(value) for value in values if isinstance(value, str | Path)]
    return [path.stat().st_mtime_ns for path in paths if path.exists()]
