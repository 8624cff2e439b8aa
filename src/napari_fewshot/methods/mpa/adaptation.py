"""The adaptation loop. It sees the references, and views made from them, and nothing else."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_fewshot.core.progress import report, should_finish_early
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.features.networks import stretch
from napari_fewshot.methods.mpa.chains import Labelled, dual_chain_loss, prototypes_of
from napari_fewshot.methods.mpa.descent import Descent
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.prototypes import Features, predict_refined
from napari_fewshot.methods.mpa.settings import MOST_VIEWS, MpaSettings
from napari_fewshot.methods.mpa.views import Schedule, View, held_out_view, training_view
from napari_fewshot.methods.shares import shares_of

# These bound a step's cost, however many references there are.
_MOST_SUPPORTS = 5
_MOST_HELD_OUT = 3


class Example(NamedTuple):
    """A picture after the frozen part of the network, with its truth for every class."""

    embedding: Tensor
    truth: Tensor


def examples_of(network: Network, references: Sequence[LabelledTile]) -> list[Example]:
    embeddings = network.embed([reference.tile.rgb for reference in references])
    truths = [
        network.device.tensor(shares_of(reference, network.truth_side)) for reference in references
    ]
    return list(map(Example, embeddings, truths))


def labelled(
    features: Sequence[Features], examples: Sequence[Example], class_number: int
) -> list[Labelled]:
    return [
        Labelled(each, example.truth[class_number])
        for each, example in zip(features, examples, strict=True)
    ]


class Adaptation:
    def __init__(
        self,
        network: Network,
        settings: MpaSettings,
        references: Sequence[LabelledTile],
        supports: Sequence[Example],
    ) -> None:
        """`supports` are the `examples_of` the references."""
        self._network, self._settings, self._references, self._supports = (
            network,
            settings,
            references,
            supports,
        )
        self._shows = np.array([reference.masks.any(axis=(1, 2)) for reference in references])
        self._contrasts = np.array(
            [(each.known & ~each.masks).any(axis=(1, 2)) for each in references]
        )
        self._views: dict[tuple[int, int], Example] = {}

    def run(self) -> None:
        settings, count = self._settings, len(self._references)
        random = np.random.default_rng(settings.seed)
        spread = np.unique(np.linspace(0, count - 1, _MOST_SUPPORTS).astype(int))
        descent = Descent(
            self._network,
            (self._supports[each].embedding for each in spread),
            settings.learning_rate,
        )
        held_out = [
            self._view(int(source), MOST_VIEWS)
            for source in random.permutation(count)[:_MOST_HELD_OUT]
        ]
        schedule, scores = Schedule(settings.max_views, settings.patience), []

        for step in range(settings.steps):
            if should_finish_early():
                break
            if step % count == 0:
                order = random.permutation(count)
            source = int(order[step % count])
            numbers = range(0 if settings.multi_view else schedule.views - 1, schedule.views)
            views = [self._view(source, number) for number in numbers]
            loss, score = self._measure(self._choose_supports(source, random), views, held_out)
            figures = {"loss": descent.step(loss), "score": score, "views": schedule.views}
            report("Adapting", step + 1, settings.steps, figures)
            schedule.record(score)
            scores.append(score)
        # Cosines bound the loss, so a run can be ruined and stay finite.
        if scores and scores[0] > 0.3 and max(scores[-3:]) < scores[0] / 2:
            raise descent.diverged(
                f"the held-out IoU fell from {scores[0]:.2f} to {scores[-1]:.2f}"
            )

    def _view(self, source: int, number: int) -> Example:
        """Drawn once, when first needed. The number after the last training view is the held-out one."""
        if (source, number) not in self._views:
            random = np.random.default_rng([self._settings.seed, source, number])
            pixels = stretch(self._references[source].tile.rgb, self._network.side)
            view = View(pixels, self._supports[source].truth.cpu())
            if number == MOST_VIEWS:
                view = held_out_view(view, random)
            else:
                view = training_view(view, number, self._settings.augmentation, random)
            (embedding,) = self._network.embed([view.picture])
            self._views[source, number] = Example(
                embedding, self._network.device.tensor(view.truth)
            )
        return self._views[source, number]

    def _choose_supports(self, source: int, random: np.random.Generator) -> list[int]:
        """The views' source and random others, those that show some background to its classes first."""
        others = [int(each) for each in random.permutation(len(self._supports)) if each != source]
        others.sort(key=lambda each: not self._contrasts[each, self._shows[source]].any())
        return [source, *others[: _MOST_SUPPORTS - 1]]

    def _measure(
        self, chosen: list[int], views: list[Example], held_out: list[Example]
    ) -> tuple[Tensor, float]:
        """The loss, and the held-out IoU, each averaged over the classes that the supports show."""
        supports = [self._supports[each] for each in chosen]
        features = self._network.features([each.embedding for each in supports + views])
        with torch.no_grad():
            held_out_features = self._network.features([each.embedding for each in held_out])
        losses, ious = [], []
        for number in np.flatnonzero(
            self._shows[chosen].any(0) & self._contrasts[chosen].any(0)
        ).tolist():
            images = labelled(features, supports + views, number)
            shots, queries = images[: len(supports)], images[len(supports) :]
            losses.append(
                dual_chain_loss(
                    shots,
                    queries,
                    sequential=self._settings.sequential,
                    reverse=self._settings.reverse,
                )
            )
            ious.append(_iou(shots, labelled(held_out_features, held_out, number)))
        return torch.stack(losses).mean(), fmean(ious)


@torch.no_grad()
def _iou(supports: Sequence[Labelled], images: Sequence[Labelled]) -> float:
    prototypes, overlap, union = prototypes_of(supports), 0.0, 0.0
    for image in images:
        found, (foreground, background) = (
            image.upsample(predict_refined(image.features, prototypes)) > 0,
            image.truth,
        )
        overlap += float((found * foreground).sum())
        union += float((foreground + found * background).sum())
    return overlap / max(union, 1e-6)
