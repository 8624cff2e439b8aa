import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_fewshot.methods.cps.points import patch_centres, prune_boundary, sparsify

patches = st.sets(st.integers(0, 37 * 37 - 1), max_size=128).map(
    lambda indices: np.array(sorted(indices), int)
)


def as_set(points):
    return set(map(tuple, points.tolist()))


def test_patches_project_to_their_centres():
    assert patch_centres(np.array([0, 6, 15]), 4, 1024).tolist() == [
        [128, 128],
        [384, 640],
        [896, 896],
    ]


def test_pruning_drops_the_vertices_but_not_points_along_an_edge():
    square = np.argwhere(np.ones((3, 3))).astype(float)
    assert as_set(prune_boundary(square)) == {(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)}


@pytest.mark.parametrize(
    "points",
    [[], [[0, 0], [1, 1]], [[0, 0], [1, 1], [2, 2], [3, 3]], [[0, 0], [0, 1], [1, 0], [1, 1]]],
)
def test_pruning_is_skipped_without_an_inside(points):
    assert prune_boundary(np.array(points, float).reshape(-1, 2)).tolist() == points


def test_each_cell_keeps_the_point_nearest_the_centroid_of_all():
    # The centroid is (40, 40). Row 50 belongs to the lower cell.
    points = np.array([[10, 10], [30, 30], [50, 10], [20, 60], [90, 90]], float)
    assert as_set(sparsify(points, 2, 100)) == {(30, 30), (50, 10), (20, 60), (90, 90)}


@given(patches, st.integers(1, 40))
def test_sparsifying_keeps_one_point_of_every_occupied_cell(chosen, density):
    points = patch_centres(chosen, 37, 1024)
    kept = sparsify(points, density, 1024)
    assert as_set(kept) <= as_set(points)
    assert len(kept) == len(as_set(kept * density // 1024)) == len(as_set(points * density // 1024))


@given(patches)
def test_pruning_never_adds_a_point_or_drops_them_all(chosen):
    points = patch_centres(chosen, 37, 1024)
    assert as_set(prune_boundary(points)) <= as_set(points)
    assert bool(len(prune_boundary(points))) == bool(len(points))
