"""What following has found on one plane, and the prediction that comes of it."""

from dataclasses import dataclass, replace

import numpy as np

from napari_fewshot.core.labels import resize_nearest
from napari_fewshot.core.prediction import Doubt, Prediction
from napari_fewshot.core.region import Box, Region
from napari_fewshot.features.view import View
from napari_fewshot.following.score_map import ABSENT, ScoreMap
from napari_fewshot.methods.protocol import SURELY_ABSENT
from napari_fewshot.pipeline.header import Header

LOGITS_PER_SCORE = 8.0

_STEPS_UNTIL_HALF_IS_DOUBTFUL = 40


@dataclass(frozen=True)
class FollowedPlane:
    """Plain data of a few kilobytes, so a worker can send back a whole stack's."""

    content: Box
    """The plane without its frame of padding."""
    scores: tuple[ScoreMap | None, ...]
    """For each class, on the upright content."""
    steps: int
    """How far the plane is from the nearest label."""
    usual_area: float
    """What the structures cover on the planes that walks start from."""

    def prediction(self, plane: Region, view: View, header: Header) -> Prediction:
        """Decide the labels."""
        if not any(self.scores):
            nothing = np.full((len(self.scores), 1, 1), SURELY_ABSENT, np.float32)
            return Prediction.from_logits(plane, nothing, header.classes)
        turn = view.turn(plane.image)
        inner = plane.with_box(self.content)
        upright = Box(0, 0, *turn.pair(inner.shape))
        absent = np.full(upright.shape, ABSENT, np.float32)
        scores = np.stack([each.on(upright) if each else absent for each in self.scores])
        logits = np.where(scores > ABSENT, LOGITS_PER_SCORE * scores - header.cut, SURELY_ABSENT)
        valid = resize_nearest(turn.undo(view.sample(inner, inner.shape)[0].valid), inner.shape)
        prediction = Prediction.from_logits(
            inner, np.ascontiguousarray(turn.undo(logits, (1, 2))), header.classes, valid=valid
        ).within(plane)
        return replace(prediction, stated_doubt=self._doubt(prediction))

    def _doubt(self, prediction: Prediction) -> Doubt:
        """Rank a plane by what its label would mend: much that is marked, far from any label.

        The scores alone would not tell, as a walk is sure of a neighbour that it has run into.
        """
        drift = self.steps / (self.steps + _STEPS_UNTIL_HALF_IS_DOUBTFUL)
        own = prediction.doubt
        unsure_area = drift * np.count_nonzero(prediction.labels) + (1 - drift) * own.unsure_area
        return Doubt(float(unsure_area), max(self.usual_area, own.object_area))
