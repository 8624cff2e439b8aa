import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import iou, scene

from napari_fewshot.features.networks import stretch
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.examples import find_examples
from napari_fewshot.images.references import collect_references
from napari_fewshot.methods.mpa.views import (
    OPERATIONS,
    Schedule,
    View,
    held_out_view,
    training_view,
)
from napari_fewshot.methods.shares import shares_of

IMAGE, LABELS = scene(0)
(REFERENCE,) = collect_references(
    find_examples([(Planes(IMAGE, -1), LABELS)], ["classes"])
).references
COLOUR = View(stretch(REFERENCE.tile.rgb, 96), shares_of(REFERENCE, 96))
GREY = View(COLOUR.pixels[:1].expand(3, -1, -1), COLOUR.truth)


def disc_iou(view):
    return iou(view.pixels[0] > 0.6 * view.pixels[0].max(), view.truth[0, 0] > 0.5)


@given(
    st.integers(0, 5),
    st.sampled_from(["cumulative", "replacement", "simple"]),
    st.integers(0, 1000),
)
def test_the_truth_moves_with_the_picture(number, augmentation, seed):
    view = training_view(GREY, number, augmentation, np.random.default_rng(seed))
    assert disc_iou(view) > 0.9
    assert view.truth.sum() == pytest.approx(GREY.truth.sum())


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
        training_view(COLOUR, 2, "cumulative", random).truth, COLOUR.truth.flip(-1, -2)
    )
    assert torch.equal(training_view(COLOUR, 2, "replacement", random).truth, COLOUR.truth.flip(-2))


def test_a_view_is_added_after_three_scores_without_progress():
    schedule, views = Schedule(most=3, patience=3), []
    for score in [0.5, 0.5, 0.4, 0.6, 0.6, 0.5, 0.6] + [0.6] * 6:
        schedule.record(score)
        views.append(schedule.views)
    assert views == [1] * 6 + [2] * 3 + [3] * 4
