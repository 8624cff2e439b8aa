import torch
from torch import tensor
from torch.testing import assert_close

from napari_fewshot.methods.cps.matching import (
    alignments,
    matched_patches,
    similarity,
    unit_features,
)

COSINES = tensor([[0.9, 0.5, 0.1], [0.6, 0.2, 0.4], [0.0, 0.5, 0.7]])
COVERAGE = tensor([[1.0, 0.5, 0.0]])


def test_channels_are_normalised_across_patches_before_the_cosine():
    # The columns become (0.6, 0.8) and (0.8, 0.6), whatever their scale.
    assert_close(
        unit_features(tensor([[[300.0, 4.0], [400.0, 3.0]]])), tensor([[0.6, 0.8], [0.8, 0.6]])
    )


def test_alignments():
    expected = tensor([[0.8, 0.4, 0.2], [0.9, 0.5, 0.2], [0.2, 0.4, 0.6]])
    assert_close(alignments(COSINES, COVERAGE, 1 - COVERAGE)[:, 0], expected)


def test_similarity_rejects_what_is_more_like_the_background():
    # A+ X+ = (0.72, 0.2, 0.04), so S+ = (1, 0.16 / 0.68, 0), and S- = (0, 0.5, 1).
    aligned = alignments(COSINES, COVERAGE, 1 - COVERAGE)[None]
    assert_close(similarity(aligned), tensor([[1.0, 0, 0]]))
    assert_close(similarity(aligned, negatives=False), tensor([[1.0, 0.16 / 0.68, 0]]))


def test_references_are_averaged_before_the_product():
    first = tensor([[[1.0, 0.0, 0.0]], [[1.0, 1.0, 0.0]], [[0.0, 0.0, 1.0]]])
    second = tensor([[[1.0, 1.0, 0.0]], [[1.0, 0.0, 0.0]], [[0.0, 0.0, 1.0]]])
    assert_close(similarity(torch.stack([first, second])), tensor([[1.0, 0.25, 0]]))


def test_a_reference_without_the_class_adds_only_background():
    with_class, without = (
        alignments(COSINES, COVERAGE, 1 - COVERAGE),
        alignments(COSINES, 0 * COVERAGE, 1 - COVERAGE),
    )
    assert_close(
        similarity(torch.stack([with_class, without]), negatives=False),
        tensor([[1.0, 0.16 / 0.68, 0]]),
    )


def test_the_number_of_points_is_the_floor_of_the_sum():
    assert matched_patches(tensor([0.5, 1.0, 0.0, 0.9, 0.4])).tolist() == [1, 3]
    assert matched_patches(tensor([0.0, 0.2])).tolist() == [1]
    assert matched_patches(torch.zeros(5)).tolist() == []
    assert len(matched_patches(torch.ones(500))) == 128
