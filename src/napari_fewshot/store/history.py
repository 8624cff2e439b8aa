"""The steps that can be undone and redone on one image."""

from dataclasses import dataclass, field

from napari_fewshot.store.blocks import Block, BlockKey

MAX_STEPS = 100
MAX_BYTES = 64 * 2**20


@dataclass(eq=False)
class Step:
    """One stroke, or all that one run wrote."""

    run: object = None
    """The run, whose step swaps predictions. With None it is a stroke, and swaps edits."""
    other_side: dict[BlockKey, Block] = field(default_factory=dict)
    """The blocks as they were before the step or, once it is undone, after it."""
    size: int = 0

    def remember(self, key: BlockKey, block: Block) -> None:
        """Note what a block was before this step first changed it."""
        if key in self.other_side:
            return
        self.other_side[key] = block
        parts = [block.edits]
        if block.predicted and self.run is not None:
            parts = [block.predicted.labels, block.predicted.uncertainty]
        self.size += sum(len(part.content) for part in parts if part)


class History:
    """The latest steps, within a bound on their number and their memory."""

    def __init__(self) -> None:
        self.done: list[Step] = []
        self.undone: list[Step] = []

    def add(self, step: Step) -> None:
        """Add a new step, after which nothing can be redone."""
        self.done.append(step)
        self.undone.clear()
        self.trim()

    def step_of(self, run: object) -> Step:
        """Return a run's step. It keeps its place, so a stroke made meanwhile is undone first."""
        for step in self.done:
            if step.run is run:
                return step
        self.add(Step(run))
        return self.done[-1]

    def was_undone(self, run: object) -> bool:
        """Tell whether the user has taken back a run, which should then write no more."""
        return any(step.run is run for step in self.undone)

    def trim(self) -> None:
        """Forget the oldest steps that are past the bounds."""
        del self.done[:-MAX_STEPS]
        while len(self.done) > 1 and sum(step.size for step in self.done) > MAX_BYTES:
            del self.done[0]
