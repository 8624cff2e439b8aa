"""Segment an image a piece at a time, in this process."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.doubt import sureness_of
from napari_fewshot.images.labels import Labels
from napari_fewshot.images.tiles import Tile
from napari_fewshot.segmenter import Segmenter


class Piece(NamedTuple):
    plane: Index
    top: int
    labels: Labels
    doubt: float


class Here:
    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self.files_at_once = 1 if segmenter.predictor.device.torch_device.type == "cpu" else 2
        """One file is read or written while a GPU has the other. On a CPU, PyTorch is a third slower once two threads
        have used it, as OpenMP then has more threads than cores and stops spinning."""

    def tile_for(self, _source: Path, planes: Planes) -> Tile | None:
        return self._segmenter.predictor.tile_for(planes)

    def pieces(self, _source: Path, planes: Planes, tile: Tile | None) -> Iterator[Piece]:
        return segment_part(
            self._segmenter, planes, tile, planes.indices(), range(planes.plane_shape[0])
        )


def segment_part(
    segmenter: Segmenter, planes: Planes, tile: Tile | None, indices: Iterable[Index], rows: range
) -> Iterator[Piece]:
    """`rows` counts only for tiles."""
    segmenter.predictor.assume_tile(planes, tile)
    if tile is None:
        for result in segmenter.predictor.predict_planes(
            [planes], ((0, index) for index in indices)
        ):
            yield Piece(result.index, 0, result.labels, result.doubt)
        return
    for index in indices:
        for top, labels, logits in segmenter.predictor.predict_rows(planes, index, tile, rows):
            yield Piece(index, top, labels, sureness_of(logits)[1])
