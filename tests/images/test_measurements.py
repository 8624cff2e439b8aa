import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from napari_fewshot import measure
from napari_fewshot.images.objects import split_objects
from napari_fewshot.io.tables import write_csv

ROWS, COLUMNS = np.indices((60, 120))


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


def test_areas_counts_and_intensities_reach_a_table_in_which_names_stay_text(tmp_path):
    image, labels = np.stack([COLUMNS.astype(float)] * 2), np.zeros((2, 60, 120), int)
    labels[0] = 4 * ((ROWS < 10) & (COLUMNS % 100 < 10))
    objects = measure(image, labels, by="objects", pixel_size=0.5e-6)
    assert [(row["area"], row["mean_intensity"], row["y"], row["x"]) for row in objects] == [
        (25, 4.5, 4.5, 4.5),
        (25, 104.5, 4.5, 104.5),
    ]
    write_csv(
        tmp_path / "table.csv", measure(image, labels, pixel_size=0.5e-6, class_names={4: "=cell"})
    )
    assert list(csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["0", "4", "'=cell", "2", "50.0", "micrometer²", "54.5"],
        ["1", "4", "'=cell", "0", "0.0", "micrometer²", ""],
    ]


def test_a_ball_counts_once_through_a_stack_but_not_across_time_or_classes():
    depth = np.arange(16)[:, None, None]
    first, second = (
        np.hypot(np.hypot(ROWS - 30, COLUMNS - x), 2 * (depth - z)) < 9
        for x, z in ((20, 1), (60, 11))
    )
    labels = first + 2 * second + (np.hypot(ROWS - 30, COLUMNS - 60) < 5) * (depth == 6)
    labels[15] |= first[0]
    rows = measure(*[np.stack([labels] * 2)] * 2, by="objects-3d")
    assert [(row["plane"], row["label"], row["planes"]) for row in rows[:5]] == [
        (0, 1, 6), (6, 1, 1), (7, 2, 9), (15, 1, 1), (16, 1, 6)
    ]  # fmt: skip
    assert (len(rows), rows[2]["area"]) == (8, second.sum())
