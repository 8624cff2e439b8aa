"""Remember cells of earlier planes, and score a new plane by a Gaussian process on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.registration import optical_flow_ilk
from torch import Tensor

from napari_fewshot.core.arrays import Floats, Mask
from napari_fewshot.following.description import GRID_SHAPE, GRID_SIDE, CloseUp
from napari_fewshot.methods.probe.patch_head import dot_products

# A cell's chance to be remembered: most near the outline, and more inside than outside.
_OUTLINE_WIDTH = 4
_CHANCE_ANYWHERE = 0.05
_CHANCE_INSIDE = 0.15

# Cells that look alike count by this share wherever they are, and by the rest if they are near.
_SHARE_OF_LOOKS = 0.4
_NEAR_IN_THE_PLANE = 0.15  # Of the close-up's side.
_NEAR_IN_PLANES = 10
_MIN_FAMILIARITY = 0.8

_FLOW_RADIUS = 5
_FLOW_WARPS = 3


class Memory(NamedTuple):
    """Some cells of one or more planes. Each field has an entry for each cell."""

    features: Tensor
    places: Tensor
    """(row, column) on the plane."""
    steps: Tensor
    """How many planes into the walk it lies."""
    scores: Tensor
    noise: Tensor
    """How far its score is to be doubted, as a variance."""

    def moved(self, before: CloseUp, flow: Tensor) -> "Memory":
        """Carry the cells along with the picture. `flow` is from `find_flow`."""
        cells = (self.places - torch.tensor(before.box[:2])) / before.cell_size
        rows, columns = cells.long().clamp(0, GRID_SIDE - 1).T
        return self._replace(places=self.places + flow[:, rows, columns].T * before.cell_size)


def remember(
    close_up: CloseUp,
    scores: Floats,
    step: float,
    *,
    count: int,
    noise: float,
    known: Mask | None = None,
) -> Memory:
    """Choose up to `count` of a close-up's known cells, evenly but for a liking for the outline."""
    inside = scores > 0
    chances = np.full(GRID_SHAPE, _CHANCE_ANYWHERE) + _CHANCE_INSIDE * inside
    if inside.any():
        distances = ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside)
        chances += np.exp(-distances / _OUTLINE_WIDTH)
    if known is not None:
        chances *= known
        count = min(count, int(known.sum()))
    totals = chances.cumsum()
    cells = torch.from_numpy(totals.searchsorted((np.arange(count) + 0.5) / count * totals[-1]))
    rows, columns = close_up.centres()
    return Memory(
        close_up.features[cells],
        torch.stack([rows[cells // GRID_SIDE], columns[cells % GRID_SIDE]], dim=1),
        torch.full((count,), float(step)),
        torch.from_numpy(scores).float().flatten()[cells],
        torch.full((count,), noise),
    )


def find_flow(before: CloseUp, after: CloseUp) -> Tensor:
    """Find how far each cell has moved between two planes: (2, rows, columns), in cells."""
    flow = optical_flow_ilk(
        before.brightness, after.brightness, radius=_FLOW_RADIUS, num_warp=_FLOW_WARPS
    )
    return torch.from_numpy(flow)


def recall(memories: Sequence[Memory], close_up: CloseUp, step: int, weights: Tensor) -> Floats:
    """Score a close-up's cells like the remembered ones that look alike and lie near.

    `weights` are the features'. What is unlike anything remembered is background.
    """
    memory = Memory(*map(torch.cat, zip(*memories, strict=True)))
    features = memory.features * weights
    reach = _NEAR_IN_THE_PLANE * torch.tensor(close_up.box.shape)
    places = memory.places / reach

    nearness = _bell(places[:, 0], places[:, 0]) * _bell(places[:, 1], places[:, 1])
    nearness *= _nearness_in_planes(memory.steps[:, None] - memory.steps)
    kernel = _likeness(features, features) * (_SHARE_OF_LOOKS + (1 - _SHARE_OF_LOOKS) * nearness)
    kernel.diagonal().add_(memory.noise)
    # The second target is 1 everywhere, so it is predicted as near 1 only for what is familiar.
    targets = torch.stack([memory.scores, torch.ones_like(memory.scores)], dim=1)
    solution = torch.cholesky_solve(targets, torch.linalg.cholesky(kernel))

    likeness = _likeness(close_up.features * weights, features).view(*GRID_SHAPE, -1)
    by_looks = likeness @ solution
    # On a grid, nearness is a factor for the row times one for the column.
    rows, columns = close_up.centres()
    near_row = _bell(rows / reach[0], places[:, 0]) * _nearness_in_planes(memory.steps - step)
    near_column = _bell(columns / reach[1], places[:, 1])
    by_nearness = likeness.mul_(near_column) @ (near_row[..., None] * solution)

    predicted = _SHARE_OF_LOOKS * by_looks + (1 - _SHARE_OF_LOOKS) * by_nearness
    scores, familiarity = predicted.unbind(-1)
    return (scores - (_MIN_FAMILIARITY - familiarity).clamp(min=0)).numpy()


def _likeness(first: Tensor, second: Tensor) -> Tensor:
    """Compute exp(-distance²) between the rows of two matrices."""
    products = dot_products(first, 2 * second)
    return products.sub_(first.square().sum(1)[:, None]).sub_(second.square().sum(1)).exp_()


def _bell(first: Tensor, second: Tensor) -> Tensor:
    return (-0.5 * (first[:, None] - second).square()).exp()


def _nearness_in_planes(steps: Tensor) -> Tensor:
    return (-steps.abs() / _NEAR_IN_PLANES).exp()
