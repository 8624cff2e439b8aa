import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_fewshot.annotation import history
from napari_fewshot.annotation.lessons import MOST_ACCEPTED, Lessons
from napari_fewshot.annotation.record import Packed, Prediction
from napari_fewshot.annotation.review import review_order, step_through
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.images.axes import Planes


def make_sheet(shape=(3, 8, 9), plane_axes=(-2, -1)):
    sheet = Sheet("stack", shape, lambda: Planes(np.zeros(shape), None, plane_axes), plane_axes)
    sheet.open_canvas()
    return sheet


def predict(sheet, seed, planes=None, run=None, doubt=0.0):
    run, random = run or object(), np.random.default_rng(seed)
    for plane in range(len(sheet)) if planes is None else planes:
        sheet.write(
            plane, Prediction(Packed.of(random.integers(0, 3, sheet.plane_shape)), doubt), run
        )


def stroke(sheet, plane, row, value):
    sheet.canvas[plane, row] = value
    sheet.touch(plane, (row, slice(None)))
    sheet.end_stroke()


ACTIONS = st.one_of(
    st.tuples(st.just("paint"), st.integers(0, 2), st.integers(0, 7), st.sampled_from([0, 1, 255])),
    st.tuples(st.sampled_from(["predict", "undo", "redo", "reopen"]), st.integers(0, 99)),
)


@given(st.lists(ACTIONS, max_size=25))
def test_no_sequence_loses_an_edit_and_undo_is_exact(actions):
    sheet = make_sheet()
    states, at = [(sheet.canvas.copy(), {})], 0
    for action, *details in actions:
        edits = states[at][1]
        if action == "paint":
            stroke(sheet, *details)
            edits = edits | {tuple(details[:2]): details[2]}
        elif action == "predict":
            predict(sheet, *details)
        elif action == "reopen":
            sheet.close_canvas()
            sheet.open_canvas()
            states, at = [states[at]], 0
        else:
            getattr(sheet, action)()
            at = max(at - 1, 0) if action == "undo" else min(at + 1, len(states) - 1)
        if action in ("paint", "predict"):
            states, at = [*states[: at + 1], (sheet.canvas.copy(), edits)], at + 1
        np.testing.assert_array_equal(sheet.canvas, states[at][0])
        assert all((sheet.canvas[where] == value).all() for where, value in states[at][1].items())


@given(
    st.lists(st.integers(5, 6), min_size=2, max_size=4).flatmap(
        lambda s: st.permutations(range(len(s))).map(lambda p: (s, p))
    )
)
def test_plane_numbers_follow_the_planes_of_the_image(case):
    shape, order = case
    sheet = make_sheet(tuple(shape), tuple(sorted(order[:2])))
    assert [place.region for place in sheet.places()] == list(sheet.read().indices())
    assert [sheet.planes_in(place.region) for place in sheet.places()] == [
        [plane] for plane in range(len(sheet))
    ]


def test_a_change_that_nobody_announced_is_an_edit_too():
    sheet = make_sheet()
    predict(sheet, 0)
    sheet.canvas[1, :2] = 9
    predict(sheet, 1)
    assert (sheet.canvas[1, :2] == 9).all()
    assert [record.state for record in sheet.records] == ["predicted", "edited", "predicted"]


def test_a_stroke_made_during_a_run_is_undone_first():
    sheet, run = make_sheet(), object()
    predict(sheet, 0, [0], run)
    stroke(sheet, 0, 0, 9)
    predict(sheet, 0, [1], run)
    sheet.undo()
    assert (sheet.canvas.max(), sheet.canvas[1].any()) == (2, True)
    sheet.undo()
    predict(sheet, 0, [2], run)
    assert not sheet.canvas.any()


def test_an_accepted_plane_outlasts_reruns_undo_and_rolled_axes():
    sheet = make_sheet((6, 8, 9))
    predict(sheet, 0)
    accepted = sheet.canvas[1].copy()
    sheet.accept(1)
    sheet.undo()
    predict(sheet, 1)
    sheet.turn((0, 2))
    predict(sheet, 2)
    np.testing.assert_array_equal(sheet.canvas[1], accepted)


def test_a_larger_class_widens_the_canvas():
    sheet = make_sheet()
    stroke(sheet, 0, 0, 255)
    sheet.paint(0, np.eye(8, 9, dtype=bool), 70_000)
    assert sheet.canvas[0, 0, :2].tolist() == [70_000, 255]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 20_000), ("MOST_STEPS", 4)])
def test_undo_memory_is_bounded(monkeypatch, limit, value):
    monkeypatch.setattr(history, limit, value)
    sheet = make_sheet((50, 8, 9))
    for seed in range(30):
        predict(sheet, seed)
    assert 1 < len(sheet.history.done) < 10


def test_the_most_doubtful_come_first_and_the_accepted_last():
    sheet = make_sheet((5, 8, 9))
    for plane, doubt in enumerate([0.1, 0.9, 0.5, 0.7]):
        predict(sheet, 0, [plane], doubt=doubt)
    sheet.accept(1)
    order = review_order([sheet])
    assert [place.plane for place in order] == [3, 2, 0, 4, 1]
    assert [step_through(order, Place(sheet, plane), 1).plane for plane in (3, 4, 1)] == [2, 3, 3]


def test_a_refit_takes_a_bounded_set_of_planes_that_shows_every_class():
    sheet = make_sheet((60, 8, 9))
    predict(sheet, 0)
    stroke(sheet, 3, 0, 7)
    for plane in range(59):
        sheet.accept(plane)
    stroke(sheet, 59, 0, 1)
    (*accepted, edited), _ = Lessons([], [sheet], with_strokes=True).gather()
    assert len(accepted) == MOST_ACCEPTED + 1
    assert {0, 3, 58} < {example.index[0] for example in accepted}
    assert edited.known.sum() == edited.labels.sum() == 9
