"""Labels are followed through volumes and films, in the API, with dask and when saved."""

import dask.array as da
import numpy as np
import pytest
from support import QUICK_BY_METHOD, QUICK_PROBE, balls, iou, only_planes, organs

from napari_fewshot import fit, load
from napari_fewshot.core.image import Axis, Image
from napari_fewshot.features.cache import embeddings

VOLUME, ORGAN, TWIN = organs(0)
MIDDLE = 7


@pytest.fixture(scope="module")
def segmenter():
    return fit([(VOLUME, only_planes(ORGAN, MIDDLE))], **QUICK_PROBE)


@pytest.fixture(scope="module")
def followed(segmenter):
    return segmenter.predict(VOLUME)


def test_a_structure_ends_where_it_ends_and_its_twin_is_left_alone(segmenter, followed):
    assert "followed from plane to plane" in segmenter.summary
    assert iou(followed, ORGAN) > 0.85
    assert not followed[TWIN].any()
    assert np.count_nonzero(followed.any(axis=(1, 2)) & ~ORGAN.any(axis=(1, 2))) <= 1
    np.testing.assert_array_equal(followed[MIDDLE], ORGAN[MIDDLE])


def test_a_saved_segmenter_follows_its_stack_unless_told_not_to(segmenter, followed, tmp_path):
    segmenter.save(tmp_path / "organ.fewshot")
    np.testing.assert_array_equal(load(tmp_path / "organ.fewshot").predict(VOLUME), followed)
    assert load(tmp_path / "organ.fewshot", follow="off").predict(VOLUME)[TWIN].mean() > 0.3


def test_the_stack_is_known_again_in_other_units(segmenter):
    found = segmenter.predict(VOLUME.astype(np.float32) * 3 + 40)
    np.testing.assert_array_equal(found[MIDDLE], ORGAN[MIDDLE])


def test_dask_gives_the_same_masks(segmenter, followed):
    lazy = segmenter.predict(da.from_array(VOLUME, chunks=(3, -1, -1)))
    np.testing.assert_array_equal(lazy.compute(), followed)


def test_planes_past_the_end_cost_no_encoding(segmenter):
    long = np.concatenate([VOLUME, np.repeat(VOLUME[-1:], 300, axis=0)])
    long += np.random.default_rng(0).integers(0, 3, long.shape, long.dtype)
    labels = np.zeros(long.shape, np.uint8)
    labels[MIDDLE] = ORGAN[MIDDLE]
    before = embeddings.computed
    found = fit([(long, labels)], **QUICK_PROBE).predict(long)
    assert embeddings.computed - before < 20
    assert iou(found[: len(ORGAN)], ORGAN) > 0.85


def test_a_higher_threshold_marks_less_but_keeps_the_labels(segmenter, followed):
    strict = segmenter.adjusted(threshold=0.9).predict(VOLUME)
    assert 0 < strict.sum() < followed.sum()
    assert not (strict & ~followed).any()
    np.testing.assert_array_equal(strict[MIDDLE], ORGAN[MIDDLE])


@pytest.mark.parametrize("method", ["cps", "mpa"])
def test_the_other_methods_follow_too(method):
    part = np.s_[4:14]
    labels = only_planes(ORGAN, MIDDLE)[part]
    found = fit([(VOLUME[part], labels)], method, **QUICK_BY_METHOD[method]).predict(VOLUME[part])
    assert iou(found, ORGAN[part]) > 0.8
    assert not found[TWIN[part]].any()


def test_each_class_is_followed_from_the_plane_that_shows_it():
    truth = ORGAN * 3 + TWIN * np.uint16(300)
    found = fit([(VOLUME, only_planes(truth, MIDDLE, 16))], **QUICK_PROBE).predict(VOLUME)
    assert iou(found == 3, ORGAN) > 0.85
    assert iou(found == 300, TWIN) > 0.8


def test_both_branches_of_a_fork_are_followed():
    depth, rows, columns = np.indices((14, 64, 64))
    fork = np.hypot(rows - 32, abs(columns - 32) - 1.5 * depth) < 7
    volume = (fork * 90 + np.random.default_rng(0).normal(80, 6, fork.shape)).astype(np.uint8)
    found = fit([(volume, only_planes(fork, 0))], **QUICK_PROBE).predict(volume)
    assert iou(found[-1], fork[-1]) > 0.75


def test_a_neighbour_that_slowly_brightens_is_not_entered():
    depth, rows, columns = np.indices((20, 64, 96))
    organ = (np.hypot(rows - 32, columns - 30) < 15) & (depth < 12)
    neighbour = (np.hypot(rows - 32, columns - 46) < np.minimum(3 * depth - 9, 16)) & ~organ
    bone = np.hypot(rows - 8, columns - 14) < 6
    pixels = np.select([organ, neighbour, bone], [120, 96 + 6 * depth, 240], 50)
    volume = (pixels + np.random.default_rng(0).normal(0, 3, organ.shape)).astype(np.uint8)
    found = fit([(volume, only_planes(organ, 1))], **QUICK_PROBE).predict(volume)
    assert not found[14:].any()
    assert found[organ].mean() > 0.9


def test_new_cells_are_found_where_the_labels_show_many():
    shape = (12, 64, 64)
    cells = balls(shape, [(3, row, column) for row in (14, 48) for column in (14, 48)], 7)
    new = balls(shape, [(9, 31, 31)], 7)
    volume = ((cells | new) * 150 + np.random.default_rng(0).normal(30, 5, shape)).astype(np.uint8)
    segmenter = fit([(volume, only_planes(cells, 3))], **QUICK_PROBE)
    assert "many objects" in segmenter.summary
    assert segmenter.predict(volume)[new].mean() > 0.8


def test_one_of_two_alike_things_is_followed_through_a_film():
    times, rows, columns = np.indices((8, 64, 128))
    runner = np.hypot(rows - 18, columns - 15 - 6 * times) < 9
    bystander = np.hypot(rows - 48, columns - 60) < 9
    pixels = (runner | bystander) * 120 + np.random.default_rng(0).normal(60, 5, runner.shape)
    film = Image((pixels.astype(np.uint8),), (Axis("t"), Axis("y"), Axis("x")))
    found = fit([(film, only_planes(runner, 0))], **QUICK_PROBE).predict(film)
    assert iou(found[-1], runner[-1]) > 0.75
    assert not found[bystander].any()


def test_one_plane_is_followed_through_depth_and_time():
    shifts = [(0, 0), (1, 3), (2, 6)]
    series, truth, twin = (
        np.stack([np.roll(each, shift, (0, 2))[2:16] for shift in shifts])
        for each in (VOLUME, ORGAN, TWIN)
    )
    labels = np.zeros(truth.shape, np.uint8)
    labels[0, 5] = truth[0, 5]
    found = fit([(series, labels)], **QUICK_PROBE).predict(series)
    assert min(iou(*pair) for pair in zip(found, truth, strict=True)) > 0.8
    assert not found[twin].any()


def test_a_label_of_one_class_does_not_empty_its_time_point_of_another():
    series = np.stack([VOLUME[2:20], np.roll(VOLUME[2:20], 2, axis=2)])
    labels = np.zeros(series.shape, np.uint8)
    labels[0, 5] = ORGAN[7]
    labels[1, 15] = 2 * np.roll(TWIN[17], 2, axis=1)
    found = fit([(series, labels)], **QUICK_PROBE).predict(series)
    assert iou(found[1] == 1, np.roll(ORGAN[2:20], 2, axis=2)) > 0.8


def test_a_volume_that_is_labelled_throughout_teaches_the_next():
    segmenter = fit([(VOLUME, ORGAN)], **QUICK_PROBE)
    assert "labelled throughout" in segmenter.summary
    np.testing.assert_array_equal(segmenter.predict(VOLUME), ORGAN)
    volume, organ, _ = organs(1, twin_radius=7)
    found = segmenter.predict(volume)
    assert iou(found, organ) > 0.8


def test_a_few_neighbouring_planes_are_not_taken_for_the_whole():
    segmenter = fit([(VOLUME, only_planes(ORGAN, *range(5, 10)))], **QUICK_PROBE)
    assert "labelled throughout" not in segmenter.summary
    assert segmenter.predict(VOLUME)[10].any()


def test_a_plane_that_is_painted_in_another_view_is_followed_in_that_view():
    labels = np.zeros(ORGAN.shape, np.uint8)
    labels[:, 26] = ORGAN[:, 26]
    found = fit([(VOLUME, labels)], **QUICK_PROBE).predict(VOLUME)
    np.testing.assert_array_equal(found[:, 26], labels[:, 26])
    assert iou(found, ORGAN) > 0.75


def test_a_crossing_plane_counts_beside_a_whole_one():
    labels = only_planes(ORGAN, MIDDLE)
    labels[:, 30] = (ORGAN | TWIN)[:, 30]
    segmenter = fit([(VOLUME, labels)], **QUICK_PROBE)
    assert segmenter.summary.startswith("1 reference;")
    found = segmenter.predict(VOLUME)
    np.testing.assert_array_equal(found[:, 30], labels[:, 30])
    assert iou(found, ORGAN | TWIN) > 0.8


def test_unrelated_pictures_are_segmented_one_by_one_unless_the_user_insists(coin_sample):
    stack, labels = (each[:5] for each in coin_sample)
    segmenter = fit([(stack, labels)], **QUICK_PROBE)
    assert "look unrelated" in segmenter.summary
    assert "follow='always'" in segmenter.summary
    apart = fit([(stack, labels)], follow="off", **QUICK_PROBE).predict(stack)
    np.testing.assert_array_equal(segmenter.predict(stack), apart)
    forced = fit([(stack, labels)], follow="always", **QUICK_PROBE).predict(stack)
    assert (forced != apart).any()


def test_a_target_of_unrelated_pictures_is_named(segmenter, caplog):
    pictures = np.random.default_rng(0).integers(0, 255, (5, 64, 64), np.uint8)
    segmenter.predict(pictures)
    assert "look unrelated" in caplog.text
