"""Make augmented views of a reference, and decide when to add one (section 4.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from napari_fewshot.core.arrays import RGBImage

# The least and the greatest size of each random change, which goes either way.
_BRIGHTNESS_CHANGE = (0.15, 0.35)
_LOG2_GAMMA = (0.4, 0.8)
_HUE_SHIFT = (0.03, 0.08)
_TILT_DEGREES = (10, 25)
_ZOOM_CHANGE = (0.1, 0.2)
_CONTRAST_CHANGE = (0.2, 0.4)

_MIN_CHROMA = 0.02  # A picture with less is grey.
_MIN_PROGRESS = 0.002  # In held-out IoU.


class View(NamedTuple):
    """A picture with its labels, which move with it."""

    pixels: Tensor
    """(3, side, side), in 0..1."""
    soft_labels: Tensor
    """(classes, 2, rows, columns)"""

    @property
    def picture(self) -> RGBImage:
        """The pixels as an encoder takes them."""
        levels = (self.pixels * 255).round().clamp(0, 255)
        return levels.byte().permute(1, 2, 0).numpy()


Operation = Callable[[View, Generator], View]


def flip_horizontally(view: View, _: Generator) -> View:
    """Swap left and right."""
    return View(view.pixels.flip(-1), view.soft_labels.flip(-1))


def flip_vertically(view: View, _: Generator) -> View:
    """Swap top and bottom."""
    return View(view.pixels.flip(-2), view.soft_labels.flip(-2))


def rotate(view: View, _: Generator) -> View:
    """Rotate by a quarter turn."""
    return View(view.pixels.rot90(1, (-2, -1)), view.soft_labels.rot90(1, (-2, -1)))


def vary_brightness(view: View, random: Generator) -> View:
    """Brighten or darken."""
    factor = 1 + _either_way(random, _BRIGHTNESS_CHANGE)
    return View(transforms.adjust_brightness(view.pixels, factor), view.soft_labels)


def vary_hue(view: View, random: Generator) -> View:
    """Shift the hue. A grey picture has none, so it gets another gamma instead."""
    pixels = view.pixels.clamp(0, 1)
    chroma = (pixels.amax(0) - pixels.amin(0)).mean()
    if chroma < _MIN_CHROMA:
        pixels = transforms.adjust_gamma(pixels, 2 ** _either_way(random, _LOG2_GAMMA))
    else:
        pixels = transforms.adjust_hue(pixels, _either_way(random, _HUE_SHIFT))
    return View(pixels, view.soft_labels)


def shuffle_grid(view: View, random: Generator) -> View:
    """Put the four quarters in another order."""
    order = [0, 1, 2, 3]
    while order == sorted(order):
        random.shuffle(order)
    return View(_reorder_quarters(view.pixels, order), _reorder_quarters(view.soft_labels, order))


OPERATIONS = (flip_horizontally, vary_brightness, flip_vertically, rotate, vary_hue, shuffle_grid)
"""In the order in which the views take them up."""
_FLIPS = ((flip_horizontally,), (flip_vertically,), (flip_horizontally, flip_vertically))


def training_view(view: View, index: int, augmentation: str, random: Generator) -> View:
    """Make the view numbered `index`, from 0, under one of Table 8's strategies."""
    strategies: dict[str, tuple[Operation, ...]] = {
        "cumulative": OPERATIONS[: index + 1],
        "replacement": (OPERATIONS[index],),
        "simple": _FLIPS[index % len(_FLIPS)],
    }
    for operation in strategies[augmentation]:
        view = operation(view, random)
    return view


def held_out_view(view: View, random: Generator) -> View:
    """Make a view to measure progress on: tilted, zoomed and of another contrast.

    No training view is like that. What comes in from outside the picture is unknown.
    """
    angle = _either_way(random, _TILT_DEGREES)
    zoom = 1 + _either_way(random, _ZOOM_CHANGE)
    contrast = 1 + _either_way(random, _CONTRAST_CHANGE)

    def warp(planes: Tensor) -> Tensor:
        warped: Tensor = transforms.affine(
            planes,
            angle,
            translate=[0, 0],
            scale=zoom,
            shear=[0],
            interpolation=InterpolationMode.BILINEAR,
        )
        return warped

    pixels = warp(transforms.adjust_contrast(view.pixels, contrast))
    soft_labels = warp(view.soft_labels.flatten(0, 1)).view_as(view.soft_labels)
    return View(pixels, soft_labels)


@dataclass
class Schedule:
    """The number of views, which grows after `patience` scores in a row without progress."""

    max_views: int
    patience: int
    views: int = 1
    _best_score: float = -1.0
    _stalled_steps: int = 0

    def record(self, score: float) -> None:
        """Note one step's held-out score, and add a view if progress has stalled."""
        if score > self._best_score + _MIN_PROGRESS:
            self._best_score = score
            self._stalled_steps = 0
        else:
            self._stalled_steps += 1
        if self._stalled_steps == self.patience:
            self.views = min(self.views + 1, self.max_views)
            self._stalled_steps = 0


def _reorder_quarters(planes: Tensor, order: list[int]) -> Tensor:
    """Rearrange the quarters of the last two axes, which are numbered row by row."""
    top, bottom = planes.chunk(2, dim=-2)
    quarters = [*top.chunk(2, dim=-1), *bottom.chunk(2, dim=-1)]
    reordered = [quarters[index] for index in order]
    new_top = torch.cat(reordered[:2], dim=-1)
    new_bottom = torch.cat(reordered[2:], dim=-1)
    return torch.cat([new_top, new_bottom], dim=-2)


def _either_way(random: Generator, sizes: tuple[float, float]) -> float:
    """Draw a change of either sign. It is never near zero, which would waste a view."""
    sign = random.choice([-1, 1])
    return float(sign * random.uniform(*sizes))
