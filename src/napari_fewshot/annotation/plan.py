"""The user's choices at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_fewshot.annotation.lessons import Given
from napari_fewshot.annotation.sheet import Sheet
from napari_fewshot.images.examples import Example
from napari_fewshot.methods import find_method
from napari_fewshot.segmenter import Segmenter, fit_examples


@dataclass(frozen=True)
class Plan:
    method: str
    options: Mapping[str, Any]
    references: Sequence[Given]
    targets: Sequence[Sheet]
    segmenter: Segmenter | None = None
    """Use this one, and do not learn."""
    threshold: float = 0.5
    with_points: bool = False

    def learn(self, examples: Sequence[Example]) -> Segmenter:
        segmenter = self.segmenter or fit_examples(examples, self.method, self.options)
        return segmenter.adjusted(threshold=self.threshold)


def learns_quickly(method: str, kept: Segmenter | None) -> bool:
    return kept is None and find_method(method).is_quick
