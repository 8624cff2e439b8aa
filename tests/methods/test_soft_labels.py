import numpy as np

from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.methods.soft_labels import pool_labels


def test_a_cell_gets_the_pool_labels_the_class_and_of_the_known_rest():
    mask, known = np.zeros((4, 4), bool), np.ones((4, 4), bool)
    mask[:2, :3], known[3] = True, False
    assert pool_labels(LabelledTile(None, mask[None], known), 2).flatten(2).tolist() == [
        [[1, 0.5, 0, 0], [0, 0.5, 0.5, 0.5]]
    ]
