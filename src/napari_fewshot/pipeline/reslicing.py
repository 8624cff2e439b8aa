"""Collect a volume's predictions in one direction, to hand them out as planes of another."""

from collections.abc import Sequence

import numpy as np

from napari_fewshot.core.arrays import Shape
from napari_fewshot.core.labels import label_dtype, upsample
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.region import Region


class Resliced:
    """A volume's labels, and by how much each beat the second best, which gives the doubt."""

    def __init__(self, shape: Shape, classes: Sequence[int]) -> None:
        self._labels = np.zeros(shape, label_dtype(classes))
        self._margins = np.zeros(shape, np.float16)

    def add(self, prediction: Prediction) -> None:
        """Note the prediction of any region."""
        region = prediction.region
        self._labels[region.index] = prediction.labels
        margins = np.log(1 / prediction.error_chance - 1)
        self._margins[region.index] = upsample(margins, region.shape)

    def prediction(self, plane: Region) -> Prediction:
        """Return what is known of one plane, with one logit for all classes."""
        labels = self._labels[plane.index].copy()
        margins = self._margins[plane.index].astype(np.float32)
        return Prediction(plane, labels, np.where(labels > 0, margins, -margins)[None])
