"""One press of Run: take the layers' data, start the job, and put what it yields into the viewer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject

from napari_fewshot.gui.job import Job, Target
from napari_fewshot.gui.layers import full_resolution, planes_of
from napari_fewshot.gui.results import ResultLayers
from napari_fewshot.segmenter import PlaneResult, Segmenter


class Run(QObject):
    def __init__(
        self,
        viewer: Any,
        pairs: Sequence[tuple[Any, Any]],
        images: Sequence[Any],
        make_segmenter: Callable[[list[tuple[Any, Any]]], Segmenter],
        *,
        with_points: bool,
    ) -> None:
        super().__init__()
        # The user may go on painting while the job reads.
        references = [(planes_of(image, viewer), _snapshot(labels)) for image, labels in pairs]
        painted = {image.unique_id: labels for (image, _), (_, labels) in zip(pairs, references, strict=True)}
        self._targets = [
            Target(planes_of(image, viewer), painted.get(image.unique_id) if image.ndim > 2 else None)
            for image in images
        ]
        colours_from = [labels for _, labels in pairs]
        self._results = [ResultLayers(viewer, image, colours_from, with_points=with_points) for image in images]
        self._classes: tuple[int, ...] = ()
        self.job = Job(partial(make_segmenter, references), self._targets)
        self.job.fitted.connect(self._on_fitted)
        self.job.plane_done.connect(self._on_plane_done)

    def drop_unwanted_targets(self) -> None:
        """Skip the images whose layer or result has been deleted."""
        for target, result in zip(self._targets, self._results, strict=True):
            target.is_wanted = result.is_wanted
        if self._targets and not any(target.is_wanted for target in self._targets):
            self.job.cancel()

    def abandon(self) -> None:
        """The window is going away, so touch it no more."""
        self._results = []
        self._targets = []
        self.job.cancel()

    def _on_fitted(self, segmenter: Segmenter) -> None:
        self._classes = segmenter.classes

    def _on_plane_done(self, result: PlaneResult) -> None:
        if self._results:
            self._results[result.image].show(result, self._classes)


def _snapshot(labels: Any) -> Any:
    data = full_resolution(labels)
    return data.copy() if isinstance(data, np.ndarray) else data
