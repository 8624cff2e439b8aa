import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from work import plane, predict, shown, states, stroke

from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Box
from napari_fewshot.store import history
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.block_array import BlockArray
from napari_fewshot.store.canvas import Canvas, regions_at
from napari_fewshot.store.history import History


def annotation_of(shape=(3, 8, 9), plane_axes=(-2, -1)):
    pixels = np.broadcast_to(np.uint8(0), shape)
    annotation = Annotation("stack", Image.from_array(pixels, None, plane_axes))
    annotation.history = History()
    return annotation


def run(annotation, seed, planes=None, token=None):
    token = token or object()
    random = np.random.default_rng(seed)
    for number in range(annotation.image.plane_count) if planes is None else planes:
        predict(annotation, random.integers(0, 3, annotation.image.plane_shape), number, run=token)


def brush(canvas, annotation, number, row, value):
    canvas.array[number, row] = value
    canvas.touch(plane(annotation, number).with_box(Box(row, 0, row + 1, 9)), np.ones((1, 9), bool))
    canvas.end_stroke()


ACTIONS = st.one_of(
    st.tuples(st.just("paint"), st.integers(0, 2), st.integers(0, 7), st.sampled_from([0, 1, 255])),
    st.tuples(st.sampled_from(["predict", "undo", "redo"]), st.integers(0, 99)),
)


@given(st.lists(ACTIONS, max_size=25))
def test_no_sequence_loses_an_edit_and_undo_is_exact(actions):
    annotation = annotation_of()
    canvas = Canvas(annotation)
    steps = [(canvas.array.copy(), {})]
    at = 0
    for action, *details in actions:
        edits = steps[at][1]
        if action == "paint":
            brush(canvas, annotation, *details)
            edits = edits | {tuple(details[:2]): details[2]}
        elif action == "predict":
            run(annotation, *details)
        else:
            getattr(annotation, action)()
            at = max(at - 1, 0) if action == "undo" else min(at + 1, len(steps) - 1)
        if action in ("paint", "predict"):
            steps = [*steps[: at + 1], (canvas.array.copy(), edits)]
            at += 1
        np.testing.assert_array_equal(canvas.array, steps[at][0])
        np.testing.assert_array_equal(shown(annotation), steps[at][0])
        assert all((canvas.array[where] == value).all() for where, value in steps[at][1].items())


@given(st.data())
def test_blocks_give_back_any_part_of_what_was_painted_at_any_level(data):
    plane_axes = data.draw(st.sampled_from([(0, 1), (0, 2), (1, 2)]))
    shape = [2, 2, 2]
    shape[plane_axes[0]] = data.draw(st.sampled_from([7, 1024, 1030]))
    shape[plane_axes[1]] = data.draw(st.sampled_from([9, 2050]))
    annotation = annotation_of(tuple(shape), plane_axes)
    expected = np.zeros(shape, np.uint16)

    def any_index(sizes):
        bounds = (sorted(data.draw(st.tuples(*[st.integers(0, size)] * 2))) for size in sizes)
        return tuple(slice(*pair) for pair in bounds)

    for label in (1, 300):
        index = any_index(shape)
        expected[index] = label
        for region in regions_at(annotation.image, index):
            annotation.paint(region, np.ones(region.shape, bool), label)
    step = data.draw(st.sampled_from([1, 2, 16]))
    level = expected[tuple(slice(None, None, step if n in plane_axes else 1) for n in range(3))]
    index = any_index(level.shape)
    np.testing.assert_array_equal(BlockArray(annotation, np.uint16, step)[index], level[index])


def test_a_dab_on_a_huge_scene_stores_only_the_blocks_that_it_touches():
    annotation = annotation_of((40_000, 40_000))
    dab = plane(annotation).with_box(Box(1020, 30_000, 1030, 30_010))
    annotation.paint(dab, np.ones(dab.shape, bool), 2)
    assert len(annotation.blocks) == 2
    assert states([annotation]).count("edited") == 2
    assert annotation.labels(dab.grown_to((20, 20))).sum() == 200


def test_a_large_photo_is_reviewed_whole_and_a_tiled_scene_by_blocks():
    annotation = annotation_of((2100, 3000))
    predict(annotation, np.ones((2100, 3000), np.uint8))
    assert states([annotation]) == ["predicted"]
    predict(annotation, np.ones((2100, 3000), np.uint8), tile_shape=(400, 400))
    annotation.accept(annotation.unit_at((), 1500, 1500))
    assert states([annotation]) == ["predicted"] * 4 + ["accepted"] + ["predicted"] * 4
    predict(annotation, np.zeros((2100, 3000), np.uint8))
    assert (states([annotation]), shown(annotation).sum()) == (["edited"], 1024**2)


def test_a_change_that_nobody_announced_is_an_edit_too():
    annotation = annotation_of()
    canvas = Canvas(annotation)
    run(annotation, 0)
    canvas.array[1, :2] = 9
    run(annotation, 1)
    assert (canvas.array[1, :2] == 9).all()
    assert states([annotation]) == ["predicted", "edited", "predicted"]


def test_a_stroke_made_during_a_run_is_undone_first():
    annotation = annotation_of()
    token = object()
    run(annotation, 0, [0], token)
    stroke(annotation, np.eye(8, 9, dtype=bool), 9)
    run(annotation, 0, [1], token)
    annotation.undo()
    assert (shown(annotation).max(), shown(annotation)[1].any()) == (2, True)
    annotation.undo()
    run(annotation, 0, [2], token)
    assert not shown(annotation).any()


def test_an_accepted_plane_outlasts_reruns_undo_and_rolled_axes():
    annotation = annotation_of((6, 8, 9))
    run(annotation, 0)
    accepted = shown(annotation)[1]
    annotation.accept(plane(annotation, 1))
    annotation.undo()
    run(annotation, 1)
    annotation.set_image(Image.from_array(annotation.image.array, None, (0, 2)))
    run(annotation, 2)
    np.testing.assert_array_equal(shown(annotation)[1], accepted)


def test_a_larger_class_widens_the_canvas():
    annotation = annotation_of()
    canvas = Canvas(annotation)
    brush(canvas, annotation, 0, 0, 255)
    stroke(annotation, np.eye(8, 9, dtype=bool), 70_000)
    assert canvas.array[0, 0, :2].tolist() == [70_000, 255]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 20_000), ("MAX_STEPS", 4)])
def test_undo_memory_is_bounded(monkeypatch, limit, value):
    monkeypatch.setattr(history, limit, value)
    annotation = annotation_of((50, 8, 9))
    for seed in range(30):
        run(annotation, seed)
    assert 1 < len(annotation.history.done) < 10
