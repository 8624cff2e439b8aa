"""What a method must do. Stacks, contrast, argmax, files and threads are not its concern."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.tile import LabelledTile, Tile

if TYPE_CHECKING:
    from napari_fewshot.features.device import Device


@dataclass(frozen=True)
class Scores:
    logits: NDArray[np.float32]
    """(classes, rows, columns) on any grid that spans the picture; positive where the class is."""
    points: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Named sets of (row, column) that explain the result, as shares of the picture's height and width."""


class Model(Protocol):
    """A model is its settings and the arrays that `learn` returned, so a loaded one equals a fitted one."""

    def __init__(self, settings: Any, device: "Device", learned: NamedArrays) -> None: ...

    @staticmethod
    def learn(
        settings: Any, device: "Device", references: Sequence[LabelledTile]
    ) -> NamedArrays: ...

    def score(self, tiles: Sequence[Tile]) -> list[Scores]: ...

    def compare(self, picture: RGBImage) -> NDArray[np.float32]:
        """The cosines of (the picture's patches, what was kept of the references). They tell a picture's scale."""
