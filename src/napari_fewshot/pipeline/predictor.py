"""Carry out one task: regions to tiles, tiles through the method, and scores to predictions."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from cachetools import LRUCache

from napari_fewshot.core.arrays import Floats, Mask, NamedArrays, PlaneShape, RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.labels import resize_nearest, upsample
from napari_fewshot.core.prediction import NO_DATA_LOGIT, Prediction
from napari_fewshot.core.progress import raise_if_cancelled, report
from napari_fewshot.core.region import Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.importing import importing_libraries
from napari_fewshot.features.view import View
from napari_fewshot.following.labelled_stack import method_arrays
from napari_fewshot.methods import find_method
from napari_fewshot.methods.protocol import Model, Scores
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.header import Header
from napari_fewshot.pipeline.tiling import overlaps

if TYPE_CHECKING:
    from torch import Tensor

    from napari_fewshot.features.device import Device
    from napari_fewshot.features.dino import DinoQuarters

TILE_CACHE_BYTES = 192 * 2**20

# One call already fills the device; more threads would only multiply the memory.
_one_at_a_time = threading.Lock()


class Viewing(NamedTuple):
    """How all of one image is shown to the method."""

    view: View
    tile_shape: PlaneShape | None
    """The tiles that its planes are seen in. With None, each is seen whole."""


@dataclass(frozen=True)
class Task:
    """A piece of work, as plain data."""

    regions: tuple[Region, ...]
    viewing: Viewing


class _ScoredTile(NamedTuple):
    """A tile's logits on the method's own grid, and its pixels without data, if it has any."""

    logits: Floats
    gaps: Mask | None


class TileCache(LRUCache[Region, _ScoredTile]):
    """Keeps the latest tiles, as neighbouring blocks share those along their borders."""

    def __init__(self) -> None:
        super().__init__(TILE_CACHE_BYTES)

    def getsizeof(self, value: _ScoredTile) -> int:  # type: ignore[override]
        """Return a tile's bytes. The newest must always fit."""
        size = sum(part.nbytes for part in value if part is not None)
        return min(size, TILE_CACHE_BYTES)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted method on its device. Sent to a cluster's worker, it picks a device there."""

    header: Header
    learned: NamedArrays
    settings: Settings
    device: "Device"
    model: Model

    def __reduce__(self) -> tuple[Callable[..., "Predictor"], tuple[object, ...]]:
        machine = {name: getattr(self.settings, name) for name in Settings.LOCATIONS}
        return restore, (self.header, dict(self.learned), machine)

    @cached_property
    def view(self) -> View:
        """How regions are shown to the method."""
        return self.header.view(self.settings.channels)

    def predict(self, task: Task, cache: TileCache) -> Iterator[Prediction]:
        """Yield the prediction of each of a task's regions."""
        raise_if_cancelled()
        view, tile_shape = task.viewing
        if tile_shape:
            for region in task.regions:
                logits = self._blend_tiles(region, view, tile_shape, cache)
                classes = self.header.classes
                yield Prediction.from_logits(region, logits, classes, tile_shape=tile_shape)
            return
        for start in range(0, len(task.regions), self.device.batch_size):
            yield from self._predict_whole(
                task.regions[start : start + self.device.batch_size], view
            )

    def marked(self, tile: Tile) -> Mask:
        """Return where any class is in a tile, on the method's own grid."""
        mask: Mask = self._score([tile])[0].logits.max(axis=0) > 0
        return mask

    def logits(self, region: Region, viewing: Viewing) -> Floats:
        """Return the method's logits for all of a region, before the threshold."""
        view, tile_shape = viewing
        if tile_shape:
            logits = self._blend_tiles(region, view, tile_shape, TileCache())
        else:
            seen = view.read(region, region.shape)
            logits = seen.turned_back(self._score([seen.tile])[0].logits)
        return logits + np.float32(self.header.cut)

    def encode_close_up(self, picture: RGBImage) -> "Tensor":
        """Return the tokens by which a structure is followed."""
        from napari_fewshot.features.device import explaining_out_of_memory

        with _one_at_a_time, explaining_out_of_memory(self.device):
            (tokens,) = self._close_up_encoder.encode([picture])[0]
        return tokens

    @cached_property
    def _close_up_encoder(self) -> "DinoQuarters":
        from napari_fewshot.features.dino import DinoQuarters
        from napari_fewshot.following.description import ENCODER_SIDE

        backbone = self.settings.follower_backbone()
        return DinoQuarters(backbone, ENCODER_SIDE, self.device.fastest(), self.settings.cache_dir)

    def likeness(self, picture: RGBImage) -> float:
        """Say how much a picture looks like the references, and they like it."""
        with _one_at_a_time:
            cosines = self.model.compare(picture)
        return float(cosines.max(axis=0).mean() + cosines.max(axis=1).mean())

    def _predict_whole(self, regions: Sequence[Region], view: View) -> Iterator[Prediction]:
        shown = [view.read(region) for region in regions]
        all_scores = self._score([seen.tile for seen in shown])
        for region, seen, scores in zip(regions, shown, all_scores, strict=True):
            shape = seen.region.shape
            points = {
                name: seen.turn.undo_points(shares) * shape - 0.5
                for name, shares in scores.points.items()
            }
            logits = seen.turned_back(scores.logits)
            valid = resize_nearest(seen.turned_back(seen.tile.valid), shape)
            yield Prediction.from_logits(
                seen.region, logits, self.header.classes, valid=valid, points=points
            ).within(region)

    def _blend_tiles(
        self, region: Region, view: View, tile_shape: PlaneShape, cache: TileCache
    ) -> Floats:
        """Blend the tiles that meet a region. A pixel's result does not depend on the region."""
        classes = self.header.classes
        logits = np.zeros((len(classes), *region.shape), np.float32)
        parts = list(overlaps(region.plane.shape, tile_shape, region.box))
        tiles = [region.with_box(part.tile) for part in parts]
        scored_tiles = self._score_tiles(tiles, view, tile_shape, cache)
        for part, scored in zip(parts, scored_tiles, strict=True):
            in_tile = part.shared.relative_to(part.tile)
            rows, columns = part.shared.relative_to(region.box).slices
            weights = part.weights
            for total, grid in zip(logits, scored.logits, strict=True):
                values = upsample(grid, tile_shape, in_tile)
                if scored.gaps is not None:
                    values = np.where(scored.gaps[in_tile.slices], NO_DATA_LOGIT, values)
                total[rows, columns] += values * weights
        return logits

    def _score_tiles(
        self, regions: Sequence[Region], view: View, shape: PlaneShape, cache: TileCache
    ) -> Iterator[_ScoredTile]:
        for start in range(0, len(regions), self.device.batch_size):
            raise_if_cancelled()
            batch = regions[start : start + self.device.batch_size]
            scored = {region: cache[region] for region in batch if region in cache}
            missing = [region for region in batch if region not in scored]
            shown = [view.read(region, shape) for region in missing]
            all_scores = self._score([seen.tile for seen in shown])
            for region, seen, scores in zip(missing, shown, all_scores, strict=True):
                gaps = None
                if not seen.tile.valid.all():
                    gaps = resize_nearest(~seen.turned_back(seen.tile.valid), shape)
                scored[region] = cache[region] = _ScoredTile(seen.turned_back(scores.logits), gaps)
            yield from (scored[region] for region in batch)

    def _score(self, tiles: Sequence[Tile]) -> list[Scores]:
        """Score tiles, with the threshold moved to 0. A blank one never reaches the method."""
        from napari_fewshot.features.device import explaining_out_of_memory

        shown = [tile for tile in tiles if not tile.is_blank]
        scores = {}
        if shown:
            with _one_at_a_time, explaining_out_of_memory(self.device):
                scores = dict(zip(shown, self.model.score(shown), strict=True))
        cut = self.header.cut
        nothing = Scores(np.full((len(self.header.classes), 1, 1), NO_DATA_LOGIT, np.float32))
        return [
            replace(scores[tile], logits=scores[tile].logits - cut) if tile in scores else nothing
            for tile in tiles
        ]


def resolve_settings(method: str, options: Mapping[str, object]) -> tuple[Settings, "Device"]:
    """Choose the device that the options ask for, and fill in the preset that suits it."""
    settings = find_method(method).settings.checked(options)
    report("Loading PyTorch")
    with importing_libraries():
        from napari_fewshot.features.device import choose_device

        find_method(method).model  # noqa: B018 (it imports the method's libraries)
    device = choose_device(settings.device)
    return settings.with_preset(on_cuda=device.is_cuda), device


def weight_digests(settings: Settings) -> dict[str, str]:
    """Return the SHA-256 of each network's weights, by the option that names them."""
    from napari_fewshot.features.weights import find_weights

    return {option: find_weights(name).digest for option, name in settings.networks().items()}


def restore(header: Header, learned: NamedArrays, options: Mapping[str, object]) -> Predictor:
    """Rebuild a predictor, and refuse weights other than those that it was fitted with."""
    settings, device = resolve_settings(header.method, {**header.settings, **options})
    digests = weight_digests(settings)
    for option, digest in digests.items():
        if header.weights.get(option, digest) != digest:
            raise FewshotError(
                f"This segmenter was fitted with other weights than those in "
                f"{getattr(settings, option)}. Set '{option}' to the same weights, or fit it again."
            )
    changes = {"settings": settings.model_dump(mode="json"), "weights": digests}
    model = find_method(header.method).model(settings, device, method_arrays(learned))
    return Predictor(header.model_copy(update=changes), learned, settings, device, model)
