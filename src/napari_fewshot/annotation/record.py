"""What is known of one plane. The prediction and the hand edits are kept apart, so that neither can harm the other."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from imagecodecs import zstd_decode, zstd_encode
from numpy.typing import NDArray

State = Literal["new", "predicted", "edited", "accepted", "reference"]


@dataclass(frozen=True, eq=False)
class Packed:
    """Whole numbers, compressed. It never changes, so threads and undo steps can share it."""

    content: bytes
    shape: tuple[int, ...]
    highest: int

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        highest = int(values.max())
        return cls(
            bytes(zstd_encode(values.astype(np.min_scalar_type(highest)).tobytes(), 1)),
            values.shape,
            highest,
        )

    def unpack(self) -> NDArray[Any]:
        return np.frombuffer(zstd_decode(self.content), np.min_scalar_type(self.highest)).reshape(
            self.shape
        )


@dataclass(frozen=True, eq=False)
class Prediction:
    labels: Packed
    doubt: float | None = None
    uncertainty: Packed | None = None
    """0 to 15, on a grid over the plane."""
    is_reference: bool = False
    """These are the user's own labels, copied from a reference."""
    tile: tuple[int, int] | None = None


@dataclass(frozen=True, eq=False)
class Record:
    prediction: Prediction | None = None
    edits: Packed | None = None
    """The label plus 1 where it was set by hand, and 0 elsewhere."""
    edited_at: int = 0
    accepted_at: int = 0
    """Both in nanoseconds since 1970, or 0."""

    @property
    def state(self) -> State:
        if self.accepted_at:
            return "accepted"
        if self.edits:
            return "edited"
        return (
            "new"
            if not self.prediction
            else "reference"
            if self.prediction.is_reference
            else "predicted"
        )

    @property
    def doubt(self) -> float | None:
        return self.prediction.doubt if self.prediction else None

    @property
    def tile(self) -> Any:
        """A plane is learned from at the scale at which it was predicted."""
        if self.prediction is None or self.prediction.doubt is None:
            return None
        return self.prediction.tile or self.prediction.labels.shape

    def labels(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """What the user sees. It may be read-only."""
        predicted = (
            self.prediction.labels.unpack() if self.prediction else np.zeros(shape, np.uint8)
        )
        if not self.edits:
            return predicted
        edits = self.edits.unpack()
        labels = np.where(edits > 0, edits - 1, predicted)
        return labels.astype(np.min_scalar_type(int(labels.max())), copy=False)


def edits_of(labels: NDArray[Any], by_hand: NDArray[np.bool_] | bool) -> Packed | None:
    if not np.any(by_hand):
        return None
    return Packed.of((labels.astype(np.min_scalar_type(int(labels.max()) + 1)) + 1) * by_hand)
