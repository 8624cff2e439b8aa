"""A fitted method at work on planes: whole, or in tiles at the references' scale."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import raise_if_cancelled, report
from napari_fewshot.core.tile import Tile as Rendering
from napari_fewshot.images.axes import MAX_PLANE_PIXELS, Index, Planes, join
from napari_fewshot.images.contrast import Picture, Window, render
from napari_fewshot.images.doubt import sureness_of
from napari_fewshot.images.labels import Labels, decide, enlarge, label_dtype
from napari_fewshot.images.mixing import Mixing
from napari_fewshot.images.scale import Scale
from napari_fewshot.images.tiles import Box, Tile, blend, boxes
from napari_fewshot.methods.protocol import Model, Scores
from napari_fewshot.methods.settings import Settings

if TYPE_CHECKING:
    from napari_fewshot.features.device import Device

MAX_TILES = 1_000_000
_ALIKE = 1.6  # Sides within this ratio are one scale to the networks.
_SMALLEST_TILE = 32
_OVERVIEW_SIDE = 1200
_SURELY_NOTHING = -10.0

# One call already fills the device; more threads would only multiply the memory.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class PlaneResult:
    image: int
    """Its image's position among those given."""
    index: Index
    labels: Labels
    margins: NDArray[np.float32]
    """How far each cell of a grid over the plane is from another label, as a logit."""
    doubt: float
    """From 0 to 1; it ranks planes by their likely error."""
    points: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """The method's named points, as (row, column) in the plane's pixels."""
    tile: Tile | None = None


@dataclass(eq=False)
class Predictor:
    model: Model
    device: "Device"
    settings: Settings
    classes: tuple[int, ...]
    windows: tuple[Window, ...]
    mixing: Mixing | None
    scale: Scale | None
    threshold: float
    _tiles: WeakKeyDictionary[Planes, Tile | None] = field(default_factory=WeakKeyDictionary)

    def tile_for(self, planes: Planes) -> Tile | None:
        """The size of this image's tiles, or None if each plane is seen whole."""
        if planes not in self._tiles:
            tile = self._choose_tile(planes)
            if tile and math.prod(planes.plane_shape) > MAX_TILES * math.prod(tile):
                raise FewshotError(
                    f"At the references' scale, a plane would need over {MAX_TILES:,} tiles."
                )
            self._tiles[planes] = tile
        return self._tiles[planes]

    def assume_tile(self, planes: Planes, tile: Tile | None) -> None:
        """For a part of an image whose tiles are chosen already."""
        self._tiles[planes] = tile

    def predict_planes(
        self, images: Sequence[Planes], work: Iterable[tuple[int, Index]]
    ) -> Iterator[PlaneResult]:
        """Segment the planes that `work` names by image and index, yielding each as it finishes."""
        work = iter(work)
        while batch := list(islice(work, self.device.batch_size)):
            raise_if_cancelled()
            tiles = [self.tile_for(images[number]) for number, _ in batch]
            whole = [
                self._render(images[n], index)
                for (n, index), tile in zip(batch, tiles, strict=True)
                if not tile
            ]
            scored = zip(whole, self._score(whole), strict=True)
            for (number, index), tile in zip(batch, tiles, strict=True):
                if tile:
                    yield self._predict_tiled(number, images[number], index, tile)
                    continue
                rendering, scores = next(scored)
                shape, logits = rendering.valid.shape, scores.logits
                labels = decide(logits, self.classes, shape) * rendering.valid
                points = {name: shares * shape - 0.5 for name, shares in scores.points.items()}
                yield PlaneResult(number, index, labels, *sureness_of(logits), points)

    def predict_rows(
        self, planes: Planes, index: Index, tile: Tile, rows: range
    ) -> Iterator[tuple[int, Labels, NDArray[np.float32]]]:
        """Some rows of a tiled plane, in strips: the top row, the labels and the logits."""
        total, done = len(boxes((len(rows), planes.plane_shape[1]), tile)), 0

        def score(row: list[Box]) -> Iterator[NDArray[np.float32]]:
            nonlocal done
            for start in range(0, len(row), self.device.batch_size):
                report("Tiles", min(done, total), total)
                batch = row[start : start + self.device.batch_size]
                renderings = [
                    self._render(planes, planes.window(index, box), tile) for box in batch
                ]
                for (down, across), rendering, scores in zip(
                    batch, renderings, self._score(renderings), strict=True
                ):
                    logits = np.stack([enlarge(each, tile) for each in scores.logits])
                    logits[:, ~rendering.valid] = _SURELY_NOTHING
                    done += 1
                    yield logits[:, : down.stop - down.start, : across.stop - across.start]

        for top, logits in blend(planes.plane_shape, tile, rows, score):
            yield top, decide(logits, self.classes, logits.shape[1:]), logits

    def _predict_tiled(self, number: int, planes: Planes, index: Index, tile: Tile) -> PlaneResult:
        labels, coarse = np.zeros(planes.plane_shape, label_dtype(self.classes)), []
        step = math.ceil(math.sqrt(labels.size) / 512)
        for top, strip, logits in self.predict_rows(planes, index, tile, range(len(labels))):
            labels[top : top + len(strip)] = strip
            coarse.append(logits[:, -top % step :: step, ::step].copy())
        logits = np.concatenate(coarse, 1)
        return PlaneResult(number, index, labels, *sureness_of(logits), tile=tile)

    def _choose_tile(self, planes: Planes) -> Tile | None:
        scale, shape, choice = self.scale, np.array(planes.plane_shape), self.settings.tiling
        if choice == "whole" or (scale is None and choice == "auto"):
            return None
        if scale is None:
            raise FewshotError(
                "This segmenter does not know its references' size, so it cannot tile. Fit it again."
            )
        has_sizes = scale.pixel_size is not None and planes.pixel_size is not None
        ratio = np.divide(scale.pixel_size or 1, planes.pixel_size or 1) if has_sizes else 1
        height, width = (
            np.maximum(np.rint(np.multiply(scale.shape, ratio)), _SMALLEST_TILE)
            .astype(int)
            .tolist()
        )
        tile, times = (height, width), shape / (height, width)
        if (
            times < 1 / 8
        ).all():  # A tile would be nearly all padding; the pixel sizes are more likely wrong.
            return None
        if choice == "tiles":
            return tile
        if has_sizes or scale.is_tiled:
            return tile if times.max() > _ALIKE or times.min() < 1 / _ALIKE else None
        if times.max() <= _ALIKE:
            return None
        is_a_strip = times.max() > 3 * times.min()
        return (
            tile
            if is_a_strip
            or shape.prod() > MAX_PLANE_PIXELS
            or self._tiles_look_closer(planes, tile)
            else None
        )

    def _tiles_look_closer(self, planes: Planes, tile: Tile) -> bool:
        """Is this a wider scene, or the same view with more pixels? Ask which looks more like the references."""
        index = next(islice(planes.indices(), len(planes) // 2, None))
        step = max(min(planes.plane_shape) // _OVERVIEW_SIDE, 1)
        tops = range(0, planes.plane_shape[0], 256 * step)
        strips = (planes.window(index, (slice(top, top + 256 * step), slice(None))) for top in tops)
        overview = join(
            [planes.read(each, self.settings.channels)[::step, ::step].copy() for each in strips]
        )
        whole = render(overview, self.windows, self.mixing).rgb

        def calm(box: Box) -> float:
            rows, columns = (slice(each.start // step, each.stop // step + 1, 2) for each in box)
            return -float(whole[rows, columns].std((0, 1)).sum())

        busiest = sorted(boxes(planes.plane_shape, tile), key=calm)
        tiles = [self._render(planes, planes.window(index, box), tile).rgb for box in busiest[:3]]
        return max(map(self._likeness, tiles)) > self._likeness(whole)

    def _likeness(self, picture: Picture) -> float:
        with _one_at_a_time:
            cosines = self.model.compare(picture)
        return float(cosines.max(0).mean() + cosines.max(1).mean())

    def _render(self, planes: Planes, index: Index, tile: Tile | None = None) -> Rendering:
        """A plane that is narrower than its tile is mirrored up to it, so that it keeps its scale."""
        plane = planes.read(index, self.settings.channels)
        if tile and plane.shape[:2] != tile:
            rows, columns = (
                np.pad(np.arange(n), (0, to - n), "symmetric")
                for n, to in zip(plane.shape, tile, strict=False)
            )
            plane = plane[rows][:, columns]
        return render(plane, self.windows, self.mixing)

    def _score(self, renderings: Sequence[Rendering]) -> list[Scores]:
        from napari_fewshot.features.device import explaining_out_of_memory

        nothing = Scores(np.full((len(self.classes), 1, 1), _SURELY_NOTHING, np.float32))
        blank = [rendering.is_blank for rendering in renderings]
        pictures = [
            rendering for rendering, skip in zip(renderings, blank, strict=True) if not skip
        ]
        with _one_at_a_time, explaining_out_of_memory(self.device):
            scored = self.model.score(pictures) if pictures else []
        cut = math.log(self.threshold / (1 - self.threshold))
        scores = (replace(each, logits=each.logits - cut) for each in scored)
        return [nothing if skip else next(scores) for skip in blank]
