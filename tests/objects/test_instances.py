import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from napari_fewshot.objects.instances import split_objects
from napari_fewshot.objects.linking import link_objects


@pytest.mark.parametrize("zoom", [1, 20])
def test_touching_discs_part_and_an_ellipse_stays_whole(zoom):
    rows, columns = np.indices((60 * zoom, 120 * zoom)) / zoom
    pair = (np.hypot(rows - 30, columns - 20) < 12) | (np.hypot(rows - 30, columns - 39) < 12)
    objects = split_objects(pair | (np.hypot((rows - 30) / 10, (columns - 88) / 28) < 1))
    assert (
        objects.max()
        == len({objects[30 * zoom, column * zoom] for column in (20, 39, 70, 105)})
        == 3
    )


@given(arrays(bool, (14, 14)))
def test_objects_cover_the_mask_and_are_numbered_without_gaps(mask):
    objects = split_objects(mask)
    np.testing.assert_array_equal(objects > 0, mask)
    assert np.unique(objects[mask]).tolist() == list(range(1, objects.max() + 1))


def test_the_largest_overlap_links_if_it_covers_half_of_the_smaller_object():
    previous = np.array([[9, 9, 9, 9, 9, 0, 70, 70, 70, 0, 0, 4, 4, 0]])
    current = np.array([[1, 1, 2, 2, 2, 0, 0, 0, 3, 3, 3, 0, 4, 4]])
    assert link_objects([(previous, current)]) == {2: 9, 4: 4}
