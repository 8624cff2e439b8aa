"""Choose the episodes of an evaluation: those that a data set fixes, or random ones."""

from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.evaluation.dataset import Dataset

RANDOM_EPISODES = 600


@dataclass(frozen=True)
class Episode:
    """One fit, and the images that it is scored on, by their keys."""

    class_number: int
    """Classes may share a label, as the diagnoses of a lesion do."""
    class_name: str
    label: int
    references: tuple[str, ...]
    queries: tuple[str, ...]
    absent: tuple[str, ...] = ()


def list_episodes(dataset: Dataset, shots: int, limit: int | None, seed: int) -> list[Episode]:
    """List a data set's episodes. The classes take turns, so that the first few cover them all."""
    if dataset.fixed_classes:
        return _fixed_episodes(dataset, shots)[:limit]
    return draw_episodes(dataset, shots, limit or RANDOM_EPISODES, seed)


def draw_episodes(dataset: Dataset, shots: int, count: int, seed: int) -> list[Episode]:
    """Draw random episodes, each with one query and with references that differ from it."""
    keys_by_class = dataset.keys_by_class()
    labels = [label for label, keys in keys_by_class.items() if len(keys) > shots]
    if not labels:
        raise FewshotError(
            f"No class in {dataset.folder} is in {shots + 1} images, as {shots}-shot episodes need."
        )
    random = np.random.default_rng(seed)
    episodes = []
    for number in range(count):
        class_number = number % len(labels)
        label = labels[class_number]
        keys = keys_by_class[label]
        chosen = random.choice(len(keys), shots + 1, replace=False)
        query, *references = (keys[index] for index in chosen)
        name = dataset.class_name(label)
        episodes.append(Episode(class_number, name, label, tuple(references), (query,)))
    return episodes


def _fixed_episodes(dataset: Dataset, shots: int) -> list[Episode]:
    """Take each class's references, `shots` at a time, against all of its queries."""
    episodes_by_class = []
    for number, entry in enumerate(dataset.fixed_classes):
        name = entry.name or dataset.class_name(entry.label)
        if shots > len(entry.references):
            raise FewshotError(
                f"episodes.json gives {name} {len(entry.references)} references, not {shots}."
            )
        episodes = []
        for start in range(0, len(entry.references), shots):
            group = entry.references[start : start + shots]
            episodes.append(Episode(number, name, entry.label, group, entry.queries, entry.absent))
        episodes_by_class.append(episodes)
    in_turns = chain.from_iterable(zip_longest(*episodes_by_class))
    return [episode for episode in in_turns if episode is not None]
