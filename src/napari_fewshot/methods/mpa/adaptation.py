"""Adapt the network to the references. It sees them, views made from them, and nothing else."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_fewshot.core.progress import report, should_finish_early
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.features.networks import resize_to_square
from napari_fewshot.methods.mpa.chains import LabelledFeatures, dual_chain_loss, prototypes_of
from napari_fewshot.methods.mpa.descent import Descent
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.prototypes import Features, predict_refined
from napari_fewshot.methods.mpa.settings import MAX_VIEWS, MpaSettings
from napari_fewshot.methods.mpa.views import Schedule, View, held_out_view, training_view
from napari_fewshot.methods.soft_labels import pool_labels

# These bound a step's cost, however many references there are.
_MAX_SUPPORTS = 5
_MAX_HELD_OUT = 3
# The training views are numbered from 0, and the held-out view comes after them.
_HELD_OUT_VIEW = MAX_VIEWS

# A run has collapsed if its held-out IoU began above this, and its last few are below half that.
_MIN_IOU_TO_COLLAPSE = 0.3
_STEPS_TO_COLLAPSE = 3
_EPSILON = 1e-6


class Example(NamedTuple):
    """A picture after the frozen part of the network, with its labels for every class."""

    embedding: Tensor
    soft_labels: Tensor
    """(classes, 2, rows, columns)"""


def encode_examples(network: Network, references: Sequence[LabelledTile]) -> list[Example]:
    """Run the frozen part of the network on the references, and pool their labels."""
    embeddings = network.embed([reference.tile.rgb for reference in references])
    examples = []
    for reference, embedding in zip(references, embeddings, strict=True):
        soft_labels = pool_labels(reference, network.label_side)
        examples.append(Example(embedding, network.device.tensor(soft_labels)))
    return examples


def with_labels(
    features: Sequence[Features], examples: Sequence[Example], class_index: int
) -> list[LabelledFeatures]:
    """Pair each example's features with its labels for one class."""
    return [
        LabelledFeatures(feature_map, example.soft_labels[class_index])
        for feature_map, example in zip(features, examples, strict=True)
    ]


class Adaptation:
    """One run of training. `supports` is what `encode_examples` made of the references."""

    def __init__(
        self,
        network: Network,
        settings: MpaSettings,
        references: Sequence[LabelledTile],
        supports: Sequence[Example],
    ) -> None:
        self._network = network
        self._settings = settings
        self._references = references
        self._supports = supports
        # Both are (references, classes).
        self._has_foreground = np.array(
            [reference.masks.any(axis=(1, 2)) for reference in references]
        )
        self._has_background = np.array(
            [(reference.known & ~reference.masks).any(axis=(1, 2)) for reference in references]
        )
        self._views: dict[tuple[int, int], Example] = {}

    def run(self) -> None:
        """Train the network's head in place. Each step uses the views of one reference."""
        settings = self._settings
        reference_count = len(self._references)
        random = np.random.default_rng(settings.seed)
        descent = self._start_descent()
        held_out_sources = random.permutation(reference_count)[:_MAX_HELD_OUT]
        held_out = [self._view(int(source), _HELD_OUT_VIEW) for source in held_out_sources]
        schedule = Schedule(settings.max_views, settings.patience)
        ious = []

        for step in range(settings.steps):
            if should_finish_early():
                break
            turn = step % reference_count
            if turn == 0:
                order = random.permutation(reference_count)
            source = int(order[turn])
            first_view = 0 if settings.multi_view else schedule.views - 1
            views = [self._view(source, index) for index in range(first_view, schedule.views)]
            loss, iou = self._evaluate(self._choose_supports(source, random), views, held_out)
            loss_value = descent.step(loss)
            figures = {"loss": loss_value, "score": iou, "views": schedule.views}
            report("Adapting", step + 1, settings.steps, figures)
            schedule.record(iou)
            ious.append(iou)

        if _has_collapsed(ious):
            raise descent.diverged(f"the held-out IoU fell from {ious[0]:.2f} to {ious[-1]:.2f}")

    def _start_descent(self) -> Descent:
        last = len(self._supports) - 1
        evenly_spaced = np.unique(np.linspace(0, last, _MAX_SUPPORTS).astype(int))
        embeddings = [self._supports[index].embedding for index in evenly_spaced]
        return Descent(self._network, embeddings, self._settings.learning_rate)

    def _view(self, source: int, view_index: int) -> Example:
        """Return one view of the reference `source`. It is drawn once, when first needed."""
        key = (source, view_index)
        if key not in self._views:
            self._views[key] = self._draw_view(source, view_index)
        return self._views[key]

    def _draw_view(self, source: int, view_index: int) -> Example:
        random = np.random.default_rng([self._settings.seed, source, view_index])
        pixels = resize_to_square(self._references[source].tile.rgb, self._network.side)
        original = View(pixels, self._supports[source].soft_labels.cpu())
        if view_index == _HELD_OUT_VIEW:
            view = held_out_view(original, random)
        else:
            view = training_view(original, view_index, self._settings.augmentation, random)
        (embedding,) = self._network.embed([view.picture])
        return Example(embedding, self._network.device.tensor(view.soft_labels))

    def _choose_supports(self, source: int, random: np.random.Generator) -> list[int]:
        """Choose a step's supports: the views' source, and random others.

        Those that show some background to the source's classes come first.
        """
        source_classes = self._has_foreground[source]

        def lacks_background(index: int) -> bool:
            return not self._has_background[index, source_classes].any()

        shuffled = random.permutation(len(self._supports)).tolist()
        others = [index for index in shuffled if index != source]
        others.sort(key=lacks_background)
        return [source, *others[: _MAX_SUPPORTS - 1]]

    def _evaluate(
        self, chosen: list[int], views: list[Example], held_out: list[Example]
    ) -> tuple[Tensor, float]:
        """Compute the loss and the held-out IoU, averaged over the classes in the supports."""
        supports = [self._supports[index] for index in chosen]
        examples = supports + views
        features = self._network.features([example.embedding for example in examples])
        with torch.no_grad():
            held_out_features = self._network.features([view.embedding for view in held_out])

        # A class needs both of its prototypes.
        is_learnable = self._has_foreground[chosen].any(0) & self._has_background[chosen].any(0)
        losses = []
        ious = []
        for class_index in np.flatnonzero(is_learnable).tolist():
            images = with_labels(features, examples, class_index)
            shots = images[: len(supports)]
            queries = images[len(supports) :]
            loss = dual_chain_loss(
                shots, queries, sequential=self._settings.sequential, reverse=self._settings.reverse
            )
            losses.append(loss)
            ious.append(_iou(shots, with_labels(held_out_features, held_out, class_index)))
        return torch.stack(losses).mean(), fmean(ious)


def _has_collapsed(ious: Sequence[float]) -> bool:
    """Tell whether training ruined the network. Cosines bound the loss, so it may stay finite."""
    if not ious or ious[0] <= _MIN_IOU_TO_COLLAPSE:
        return False
    return max(ious[-_STEPS_TO_COLLAPSE:]) < ious[0] / 2


@torch.no_grad()
def _iou(supports: Sequence[LabelledFeatures], images: Sequence[LabelledFeatures]) -> float:
    """Segment the images with the supports' prototypes, and return the IoU over all of them."""
    prototypes = prototypes_of(supports)
    overlap = 0.0
    union = 0.0
    for image in images:
        found = image.upsample(predict_refined(image.features, prototypes)) > 0
        foreground, background = image.soft_labels
        overlap += float(torch.where(found, foreground, 0).sum())
        union += float((foreground + torch.where(found, background, 0)).sum())
    return overlap / max(union, _EPSILON)
