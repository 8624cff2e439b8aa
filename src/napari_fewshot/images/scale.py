"""The scale at which the references are seen, so that targets can be seen at the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_fewshot.images.examples import Example
from napari_fewshot.images.tiles import Box, Tile, boxes

_NETWORK_SIDE = 448
_WANTED_RADIUS = 7  # Half a patch, in the network's pixels.
_MOST_TILES = 12


@dataclass(frozen=True)
class Scale:
    shape: Tile
    """The pixels that a typical reference fills the network's input with."""
    pixel_size: tuple[float, float] | None
    is_tiled: bool
    """Whether the references themselves were cut into tiles."""


def cut_large_examples(examples: Sequence[Example]) -> list[Example]:
    """Replace each example whose labels would be lost in a whole view by its most telling tiles."""
    tiles = [example.tile or _tile_for(example) for example in examples]
    tiles = [
        None if tile == each.labels.shape else tile
        for each, tile in zip(examples, tiles, strict=True)
    ]
    most = max(_MOST_TILES // max(sum(map(bool, tiles)), 1), 2)
    return [
        piece
        for example, tile in zip(examples, tiles, strict=True)
        for piece in (_cut(example, tile, most) if tile else [example])
    ]


def typical_scale(examples: Sequence[Example]) -> Scale:
    def extent(example: Example) -> float:
        return example.labels.size * math.prod(
            (all_have_sizes and example.image.pixel_size) or [1.0]
        )

    all_have_sizes = all(example.image.pixel_size for example in examples)
    typical = sorted(examples, key=extent)[(len(examples) - 1) // 2]
    height, width = typical.labels.shape
    is_tiled = (height, width) != typical.image.plane_shape
    return Scale((height, width), typical.image.pixel_size if all_have_sizes else None, is_tiled)


def _tile_for(example: Example) -> Tile | None:
    labels, known, side = example.labels, example.known, float(np.sqrt(example.labels.size))
    if side < 2 * _NETWORK_SIDE:
        return None
    known_pixels, known_box = np.count_nonzero(known), known.any(0).sum() * known.any(1).sum()
    if known_pixels < known_box / 2:  # Scribbles tell the size of the brush, not of the objects.
        return None
    outline = np.count_nonzero(labels[1:] != labels[:-1]) + np.count_nonzero(
        labels[:, 1:] != labels[:, :-1]
    )
    area = np.count_nonzero(labels)
    radius = (
        2.5 * area / outline if outline else side
    )  # As for a disc, whose stepped outline is 8 radii long.
    wanted = max(min(_NETWORK_SIDE * radius / _WANTED_RADIUS, np.sqrt(known_box)), _NETWORK_SIDE)
    return (
        (min(int(wanted), len(labels)), min(int(wanted), labels.shape[1]))
        if wanted < side / 2
        else None
    )


def _cut(example: Example, tile: Tile, most: int) -> list[Example]:
    """The tiles with the most of each class in turn, and of the background."""
    candidates = [box for box in boxes(example.labels.shape, tile) if example.known[box].any()]
    values = np.unique(example.labels[example.labels > 0]).tolist()

    def ranked(value: int) -> list[Box]:
        return sorted(
            candidates,
            key=lambda box: -np.count_nonzero((example.labels[box] == value) & example.known[box]),
        )

    rankings = [ranked(value) for value in (*values, 0)]
    chosen: list[Box] = []
    for rank in range(len(candidates)):
        chosen += [
            box
            for box in {str(each[rank]): each[rank] for each in rankings}.values()
            if box not in chosen
        ]
        if len(chosen) >= most:
            break
    image, index = example.image, example.index
    return [
        replace(
            example,
            index=image.window(index, box),
            labels=example.labels[box],
            known=example.known[box],
            tile=tile,
        )
        for box in chosen
    ]
