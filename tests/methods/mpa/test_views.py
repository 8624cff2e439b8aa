import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import as_reference, iou, scene

from napari_fewshot.features.networks import resize_to_square
from napari_fewshot.methods.mpa.views import (
    OPERATIONS,
    Schedule,
    View,
    held_out_view,
    training_view,
)
from napari_fewshot.methods.soft_labels import pool_labels

REFERENCE = as_reference(*scene(0))
COLOUR = View(resize_to_square(REFERENCE.tile.rgb, 96), pool_labels(REFERENCE, 96))
GREY = View(COLOUR.pixels[:1].expand(3, -1, -1), COLOUR.soft_labels)


def disc_iou(view):
    return iou(view.pixels[0] > 0.6 * view.pixels[0].max(), view.soft_labels[0, 0] > 0.5)


@given(
    st.integers(0, 5),
    st.sampled_from(["cumulative", "replacement", "simple"]),
    st.integers(0, 1000),
)
def test_the_truth_moves_with_the_picture(number, augmentation, seed):
    view = training_view(GREY, number, augmentation, np.random.default_rng(seed))
    assert disc_iou(view) > 0.9
    assert view.soft_labels.sum() == pytest.approx(GREY.soft_labels.sum())


@given(st.integers(0, 1000))
def test_the_held_out_view_keeps_its_truth_in_place(seed):
    assert disc_iou(held_out_view(GREY, np.random.default_rng(seed))) > 0.85


@pytest.mark.parametrize("view", [COLOUR, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_operation_wastes_a_view(view, operation):
    assert (operation(view, np.random.default_rng(0)).pixels - view.pixels).abs().mean() > 0.005


def test_operations_accumulate_or_replace():
    random = np.random.default_rng(0)
    assert torch.equal(
        training_view(COLOUR, 2, "cumulative", random).soft_labels, COLOUR.soft_labels.flip(-1, -2)
    )
    assert torch.equal(
        training_view(COLOUR, 2, "replacement", random).soft_labels, COLOUR.soft_labels.flip(-2)
    )


def test_a_view_is_added_after_three_scores_without_progress():
    schedule, views = Schedule(max_views=3, patience=3), []
    for score in [0.5, 0.5, 0.4, 0.6, 0.6, 0.5, 0.6] + [0.6] * 6:
        schedule.record(score)
        views.append(schedule.views)
    assert views == [1] * 6 + [2] * 3 + [3] * 4
