"""A reference's labels on a network's grid."""

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from napari_fewshot.core.tile import LabelledTile


def shares_of(reference: LabelledTile, side: int) -> torch.Tensor:
    """(classes, 2, side, side): the share of each cell that is the class, and that is known not to be."""
    sides = (
        torch.from_numpy(np.stack([mask, reference.known & ~mask])).float()
        for mask in reference.masks
    )
    return torch.stack([adaptive_avg_pool2d(each, side) for each in sides])
