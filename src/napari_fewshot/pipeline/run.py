"""The one way from regions to predictions, for the API, dask, folders, clusters and the window."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from napari_fewshot.core.arrays import Labels, PlaneShape
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.progress import raise_if_cancelled, report
from napari_fewshot.core.region import BLOCK_SIDE, Region
from napari_fewshot.pipeline.executor import Executor
from napari_fewshot.pipeline.follower import Followed
from napari_fewshot.pipeline.predictor import Task, Viewing
from napari_fewshot.pipeline.reslicing import Resliced


class Pipeline:
    """Plans the work and hands it to an executor. Callers only say where the results go."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._viewings: dict[Image, Viewing] = {}
        self._followed: dict[Image, Followed | None] = {}
        self._resliced: tuple[Image, Resliced] | None = None

    def viewing(self, image: Image) -> Viewing:
        """Return an image's tiles and its contrast. They are chosen once for each image."""
        if image not in self._viewings:
            self._viewings[image] = self._executor.viewing(image)
        return self._viewings[image]

    def assume(self, image: Image, viewing: Viewing, followed: Followed | None = None) -> None:
        """Take over what was worked out for a larger image, of which this is a part."""
        self._viewings[image] = viewing
        self._followed[image] = followed

    def followed(self, image: Image) -> Followed | None:
        """Return a stack's results, if its structures are followed from plane to plane."""
        if image not in self._followed:
            self._followed[image] = self._executor.follow(image, self.viewing(image))
        return self._followed[image]

    def tile_shape(self, image: Image) -> PlaneShape | None:
        """Return the size of the tiles in which an image's own planes are seen, or None."""
        if self.as_seen(image) is not image or self.followed(image):
            return None
        return self.viewing(image).tile_shape

    def as_seen(self, image: Image) -> Image:
        """Return a volume cut into planes like the references', if its own are not."""
        header = self._executor.predictor.header
        if image.section:
            return image.in_section(header.section)
        return image.cut_across(header.depth_axis)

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
        for viewing, alike in groupby(units, key=lambda unit: self.viewing(unit.image)):
            size = self._executor.task_size(viewing.tile_shape)
            while regions := tuple(islice(alike, size.regions)):
                yield Task(regions, viewing)

    def run(self, units: Iterable[Region]) -> Iterator[Prediction]:
        """Yield the prediction of each unit that `split` gave."""
        for predict, alike in groupby(units, key=self._way_to_predict):
            if predict:
                yield from map(predict, alike)
            else:
                yield from self._executor.run(self.plan(alike))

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

    def _way_to_predict(self, unit: Region) -> Callable[[Region], Prediction] | None:
        """Choose how to predict a unit that depends on other planes. None if it does not."""
        if self.as_seen(unit.image) is not unit.image:
            return self._from_other_planes
        return self._from_following if self.followed(unit.image) else None

    def _from_following(self, plane: Region) -> Prediction:
        raise_if_cancelled()
        followed = self.followed(plane.image)
        assert followed is not None
        header = self._executor.predictor.header
        return followed[plane.position].prediction(plane, self.viewing(plane.image).view, header)

    def _from_other_planes(self, plane: Region) -> Prediction:
        """Segment a whole volume in the references' planes, once, and cut its own from that."""
        if self._resliced is None or self._resliced[0] is not plane.image:
            units = self.units_of(self.as_seen(plane.image))
            resliced = Resliced(plane.image.shape, self._executor.predictor.header.classes)
            for done, prediction in enumerate(self.run(units), start=1):
                resliced.add(prediction)
                report(progress_title(units), done, len(units))
            self._resliced = (plane.image, resliced)
        return self._resliced[1].prediction(plane)


def progress_title(units: Sequence[Region]) -> str:
    """Name the task of segmenting some units of one image."""
    return "Segmenting planes" if units[0].is_whole_plane else "Segmenting blocks"
