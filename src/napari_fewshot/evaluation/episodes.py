"""An episode is one fit, and the images that it is scored on."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.evaluation.dataset import Dataset

RANDOM_EPISODES = 600


@dataclass(frozen=True)
class Episode:
    class_number: int
    """Classes may share a label, as the diagnoses of a lesion do."""
    class_name: str
    label: int
    references: tuple[str, ...]
    queries: tuple[str, ...]
    absent: tuple[str, ...] = ()


def list_episodes(dataset: Dataset, shots: int, limit: int | None, seed: int) -> list[Episode]:
    """The classes take turns, so that the first few episodes cover them all."""
    if dataset.fixed_classes:
        return _fixed(dataset, shots)[:limit]
    return draw_episodes(dataset, shots, limit or RANDOM_EPISODES, seed)


def draw_episodes(dataset: Dataset, shots: int, count: int, seed: int) -> list[Episode]:
    """Episode e has class e mod C, one query, and references that differ from it."""
    classes = [
        (label, keys) for label, keys in dataset.keys_by_class().items() if len(keys) > shots
    ]
    if not classes:
        raise FewshotError(
            f"No class in {dataset.folder} is in {shots + 1} images, as {shots}-shot episodes need."
        )
    random = np.random.default_rng(seed)
    episodes = []
    for number in range(count):
        label, keys = classes[number % len(classes)]
        query, *references = (
            keys[each] for each in random.choice(len(keys), shots + 1, replace=False)
        )
        episodes.append(
            Episode(
                number % len(classes), dataset.class_name(label), label, tuple(references), (query,)
            )
        )
    return episodes


def _fixed(dataset: Dataset, shots: int) -> list[Episode]:
    """Each class's references, `shots` at a time, against all of its queries."""
    per_class = []
    for number, entry in enumerate(dataset.fixed_classes):
        name = entry.name or dataset.class_name(entry.label)
        if shots > len(entry.references):
            raise FewshotError(
                f"episodes.json gives {name} {len(entry.references)} references, not {shots}."
            )
        groups = [
            entry.references[start : start + shots]
            for start in range(0, len(entry.references), shots)
        ]
        per_class.append(
            [
                Episode(number, name, entry.label, group, entry.queries, entry.absent)
                for group in groups
            ]
        )
    return [episode for turn in zip_longest(*per_class) for episode in turn if episode]
