"""Hybrid progressive augmentation (section 4.1): the views, and when to add one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from napari_fewshot.core.arrays import RGBImage

_LEAST_CHROMA = 0.02
_LEAST_PROGRESS = 0.002


class View(NamedTuple):
    pixels: Tensor
    """(3, side, side), in 0..1."""
    truth: Tensor
    """(classes, 2, rows, columns): the share that is the class, and that is known not to be."""

    @property
    def picture(self) -> RGBImage:
        return (self.pixels * 255).round().clamp(0, 255).byte().permute(1, 2, 0).numpy()


Operation = Callable[[View, Generator], View]


def flip_horizontally(view: View, _: Generator) -> View:
    return View(*(part.flip(-1) for part in view))


def flip_vertically(view: View, _: Generator) -> View:
    return View(*(part.flip(-2) for part in view))


def turn(view: View, _: Generator) -> View:
    return View(*(part.rot90(1, (-2, -1)) for part in view))


def vary_brightness(view: View, random: Generator) -> View:
    return View(
        transforms.adjust_brightness(view.pixels, 1 + _either_way(random, 0.15, 0.35)), view.truth
    )


def vary_hue(view: View, random: Generator) -> View:
    """A grey picture has no hue, so it gets another gamma instead."""
    pixels = view.pixels.clamp(0, 1)
    if (pixels.amax(0) - pixels.amin(0)).mean() < _LEAST_CHROMA:
        return View(transforms.adjust_gamma(pixels, 2 ** _either_way(random, 0.4, 0.8)), view.truth)
    return View(transforms.adjust_hue(pixels, _either_way(random, 0.03, 0.08)), view.truth)


def shuffle_grid(view: View, random: Generator) -> View:
    """Put the four quarters in another order."""
    order = [0, 1, 2, 3]
    while order == [0, 1, 2, 3]:
        random.shuffle(order)

    def shuffled(part: Tensor) -> Tensor:
        quarters = [quarter for half in part.chunk(2, -2) for quarter in half.chunk(2, -1)]
        return torch.cat(
            [torch.cat([quarters[each] for each in row], -1) for row in (order[:2], order[2:])], -2
        )

    return View(*map(shuffled, view))


OPERATIONS = (flip_horizontally, vary_brightness, flip_vertically, turn, vary_hue, shuffle_grid)
_FLIPS = ((flip_horizontally,), (flip_vertically,), (flip_horizontally, flip_vertically))


def training_view(view: View, number: int, augmentation: str, random: Generator) -> View:
    """View `number`, from 0, under one of Table 8's strategies."""
    strategies: dict[str, tuple[Operation, ...]] = {
        "cumulative": OPERATIONS[: number + 1],
        "replacement": OPERATIONS[number : number + 1],
        "simple": _FLIPS[number % len(_FLIPS)],
    }
    for operation in strategies[augmentation]:
        view = operation(view, random)
    return view


def held_out_view(view: View, random: Generator) -> View:
    """Tilted, zoomed and of another contrast, as no training view is. What comes in from outside is unknown."""
    angle, zoom = _either_way(random, 10, 25), 1 + _either_way(random, 0.1, 0.2)
    pixels = transforms.adjust_contrast(view.pixels, 1 + _either_way(random, 0.2, 0.4))
    parts = (pixels, view.truth.flatten(0, 1))
    pixels, truth = (
        transforms.affine(each, angle, [0, 0], zoom, [0], InterpolationMode.BILINEAR)
        for each in parts
    )
    return View(pixels, truth.view_as(view.truth))


@dataclass
class Schedule:
    """The number of views: one more after `patience` scores in a row that do not beat the best."""

    most: int
    patience: int
    views: int = 1
    _best: float = -1.0
    _stalled: int = 0

    def record(self, score: float) -> None:
        if score > self._best + _LEAST_PROGRESS:
            self._best, self._stalled = score, 0
        else:
            self._stalled += 1
        if self._stalled == self.patience:
            self.views, self._stalled = min(self.views + 1, self.most), 0


def _either_way(random: Generator, least: float, most: float) -> float:
    """Never near zero, which would waste a view."""
    return float(random.choice([-1, 1]) * random.uniform(least, most))
