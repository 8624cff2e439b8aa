"""Bring a reference's labels to a network's grid."""

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from napari_fewshot.core.tile import LabelledTile


def pool_labels(reference: LabelledTile, side: int) -> torch.Tensor:
    """Average a reference's masks into soft labels: (classes, 2, side, side).

    A cell's two values are the fraction of it that is the class (foreground), and the fraction
    that is known not to be (background). They sum to less than 1 where some pixels are unknown.
    """
    per_class = []
    for foreground in reference.masks:
        background = reference.known & ~foreground
        both = torch.from_numpy(np.stack([foreground, background])).float()
        per_class.append(adaptive_avg_pool2d(both, side))
    return torch.stack(per_class)
