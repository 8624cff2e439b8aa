"""Helpers for tests that act on annotations and projects without a window or a model."""

import numpy as np

from napari_fewshot.core.prediction import Doubt
from napari_fewshot.store.block_array import BlockArray
from napari_fewshot.store.blocks import PackedPrediction, Predicted


def plane(annotation, number=0):
    return list(annotation.image.planes())[number]


def predict(annotation, labels, number=0, doubt=0.25, run=None, tile_shape=None):
    """Write labels as a run does."""
    packed = PackedPrediction.of_labels(plane(annotation, number), np.asarray(labels))
    blocks = {key: Predicted(it.labels, Doubt(doubt, 1)) for key, it in packed.blocks.items()}
    annotation.write(PackedPrediction(packed.region, blocks, tile_shape), run or object())


def stroke(annotation, where, label, number=0):
    annotation.paint(plane(annotation, number), where, label)
    annotation.end_stroke()


def shown(annotation):
    return BlockArray(annotation, np.uint32)[:]


def states(annotations):
    return [labels.state(unit) for labels in annotations for unit in labels.review_units()]
