"""What a method must do. Stacks, contrast, argmax, files and threads are not its concern."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.arrays import Floats, NamedArrays, RGBImage
from napari_fewshot.core.tile import LabelledTile, Tile

if TYPE_CHECKING:
    from napari_fewshot.features.device import Device

SURELY_ABSENT = -30.0
"""The logit of a class that is not there. It is low enough to stay absent at any threshold."""


@dataclass(frozen=True)
class Scores:
    """A model's result for one tile."""

    logits: Floats
    """(classes, rows, columns) on any grid that spans the tile; positive where the class is."""
    points: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Named sets of (row, column) that explain the result, as fractions of height and width."""


class Model(Protocol):
    """A fitted method.

    It is built from its settings and the arrays that `learn` returned, and from nothing else, so
    a loaded model equals a fitted one. `settings` is `Any` here as each method has its own class.
    """

    def __init__(self, settings: Any, device: "Device", learned: NamedArrays) -> None: ...

    @staticmethod
    def learn(settings: Any, device: "Device", references: Sequence[LabelledTile]) -> NamedArrays:
        """Fit the references, and return all that the model needs as arrays that can be saved."""

    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        """Compute every class's logits on each tile."""

    def compare(self, picture: RGBImage) -> Floats:
        """Compute the cosines between a picture's patches and what was kept of the references.

        They are (patches, kept vectors), and highest when the picture has the references' scale.
        """
