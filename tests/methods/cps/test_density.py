import numpy as np

from napari_fewshot.methods.cps.density import candidates_that_hit, choose_density, lattice_points

FULL = np.ones((48, 48), bool)


def test_the_lattice_keeps_points_inside_the_mask_and_clamps_the_last():
    mask = np.zeros((8, 16), bool)
    mask[4:, 8:] = True
    assert lattice_points(mask, 2, 100).tolist() == [[50, 50], [50, 99], [99, 50], [99, 99]]


def test_candidates_get_finer_until_one_hits():
    speck = np.zeros((48, 48), bool)
    speck[2, 2] = True
    assert candidates_that_hit([speck], (4, 8, 12), 100) == [8, 16, 24]
    assert candidates_that_hit([speck, FULL], (4, 8, 12), 100) == [4, 8, 12]


def test_the_best_mean_iou_wins():
    # Rows found of 48, by reference and number of points.
    # Either reference alone prefers another density.
    rows = [{25: 48, 81: 40, 169: 10}, {25: 10, 81: 40, 169: 48}]

    def segment(reference, points):
        return np.indices(FULL.shape)[0] < rows[reference][len(points)]

    assert choose_density([FULL, FULL], (4, 8, 12), 100, segment) == 8
    assert choose_density([FULL], (4, 8, 12), 100, segment) == 4


def test_a_tie_goes_to_the_sparser_and_one_candidate_needs_no_lookup():
    assert choose_density([FULL], (12, 4, 8), 100, lambda *_: FULL) == 4
    assert choose_density([FULL], (12,), 100, None) == 12
