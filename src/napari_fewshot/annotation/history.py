"""Undo and redo for one sheet."""

from dataclasses import dataclass, field
from typing import Any, Literal

from napari_fewshot.annotation.record import Packed, Prediction

MOST_STEPS = 100
MOST_BYTES = 64 * 2**20


@dataclass(eq=False)
class Step:
    """One stroke, or all that one run wrote."""

    part: Literal["edits", "prediction"]
    replaced: dict[int, Any] = field(default_factory=dict)
    """By plane, the value that this part of its record had on the other side of the step."""
    run: object = None
    size: int = 0

    def keep(self, plane: int, value: Packed | Prediction | None) -> None:
        if plane not in self.replaced:
            self.replaced[plane] = value
            parts = [value.labels, value.uncertainty] if isinstance(value, Prediction) else [value]
            self.size += sum(len(part.content) for part in parts if part)


class History:
    def __init__(self) -> None:
        self.done: list[Step] = []
        self.undone: list[Step] = []

    def add(self, step: Step) -> None:
        self.done.append(step)
        self.undone.clear()
        self.trim()

    def step_of(self, run: object) -> Step:
        """A run keeps its place, so that a stroke made while it goes on is the first to be undone."""
        if not (steps := [step for step in self.done if step.run is run]):
            self.add(Step("prediction", run=run))
        return steps[0] if steps else self.done[-1]

    def trim(self) -> None:
        del self.done[:-MOST_STEPS]
        while len(self.done) > 1 and sum(step.size for step in self.done) > MOST_BYTES:
            del self.done[0]
