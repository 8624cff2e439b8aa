"""The one way from regions to predictions, for the API, dask, folders, clusters and the window."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from napari_fewshot.core.arrays import Labels, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import BLOCK_SIDE, Region
from napari_fewshot.pipeline.executor import Executor
from napari_fewshot.pipeline.predictor import Task


class Pipeline:
    """Plans the work and hands it to an executor. Callers only say where the results go."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._tile_shapes: dict[Image, PlaneShape | None] = {}

    def tile_shape(self, image: Image) -> PlaneShape | None:
        """Return the size of an image's tiles, or None. It is chosen once for each image."""
        if image not in self._tile_shapes:
            self._tile_shapes[image] = self._executor.tile_shape(image)
        return self._tile_shapes[image]

    def assume_tile_shape(self, image: Image, tile_shape: PlaneShape | None) -> None:
        """Take over a choice that was made for a larger image, of which this is a part."""
        self._tile_shapes[image] = tile_shape

    def split(self, region: Region) -> list[Region]:
        """List the units of work that cover a region: its blocks, or its plane if seen whole."""
        tile_shape = self.tile_shape(region.image)
        if tile_shape is None:
            return [region.plane]
        # A swath at a time, so that blocks that share tiles come close together.
        swath_width = self._executor.task_size(tile_shape).swath * BLOCK_SIDE
        return sorted(region.blocks(), key=lambda block: block.box.left // swath_width)

    def plan(self, units: Iterable[Region]) -> Iterator[Task]:
        """Group units into tasks. Each is taken only when needed, so the order may still change."""
        for tile_shape, alike in groupby(units, key=lambda unit: self.tile_shape(unit.image)):
            size = self._executor.task_size(tile_shape)
            while regions := tuple(islice(alike, size.regions)):
                yield Task(regions, tile_shape)

    def run(self, units: Iterable[Region]) -> Iterator[Prediction]:
        """Yield the prediction of each unit that `split` gave."""
        return self._executor.run(self.plan(units))

    def units_of(self, image: Image) -> list[Region]:
        """List the units of work of a whole image."""
        return [unit for plane in image.planes() for unit in self.split(plane)]

    def label_image(self, image: Image) -> Labels:
        """Segment a whole image into an array."""
        labels = np.zeros(image.shape, label_dtype(self._executor.predictor.header.classes))
        units = self.units_of(image)
        task = progress_title(units)
        for done, prediction in enumerate(self.run(units), start=1):
            labels[prediction.region.index] = prediction.labels
            report(task, done, len(units))
        return labels

    def label_region(self, region: Region) -> Labels:
        """Segment any one region into an array."""
        labels = np.zeros(region.shape, label_dtype(self._executor.predictor.header.classes))
        for prediction in self.run(self.split(region)):
            box = prediction.region.box
            if shared := box.intersection(region.box):
                part = prediction.labels[shared.relative_to(box).slices]
                labels[shared.relative_to(region.box).slices] = part
        return labels


def progress_title(units: Sequence[Region]) -> str:
    """Name the task of segmenting some units of one image."""
    return "Segmenting planes" if units[0].is_whole_plane else "Segmenting blocks"
