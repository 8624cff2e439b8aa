"""How sure a result is, from its logits: (classes, rows, columns), against a background of 0."""

import numpy as np
from numpy.typing import NDArray

_MAP_SIDE = 256


def sureness_of(logits: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """The margins and the doubt.

    A margin is the lead of the best label over the second, on a grid that is small enough to keep for every plane.
    The doubt is the share of the object that is expected to be wrong or missed, were the logits true odds.
    """
    best, second = _best_two(logits)
    margins, is_object = best - second, best > 0
    wrong = 1 / (1 + np.exp(margins.clip(max=50)))
    return margins, float(wrong.sum() / (is_object.sum() + wrong[~is_object].sum() + 1))


def _best_two(logits: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    step = -(-min(logits.shape[1:]) // _MAP_SIDE)
    coarse = logits[:, step // 2 :: step, step // 2 :: step]
    best, second = np.zeros_like(coarse[0]), np.full_like(coarse[0], -np.inf)
    for each in coarse:
        best, second = np.maximum(best, each), np.maximum(second, np.minimum(best, each))
    return best, second
