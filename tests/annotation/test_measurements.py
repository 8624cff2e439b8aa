import csv

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

from napari_fewshot.annotation.measurements import Subject, measure, totals
from napari_fewshot.annotation.sheet import Sheet
from napari_fewshot.files.tables import write_csv
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.objects import split_objects

ROWS, COLUMNS = np.indices((60, 120))


def test_touching_discs_part_and_an_ellipse_stays_whole():
    pair = (np.hypot(ROWS - 30, COLUMNS - 20) < 12) | (np.hypot(ROWS - 30, COLUMNS - 39) < 12)
    objects = split_objects(pair | (np.hypot((ROWS - 30) / 10, (COLUMNS - 88) / 28) < 1))
    assert objects.max() == len({objects[30, column] for column in (20, 39, 70, 105)}) == 3


@given(arrays(bool, (14, 14)))
def test_objects_cover_the_mask_and_are_numbered_without_gaps(mask):
    objects = split_objects(mask)
    np.testing.assert_array_equal(objects > 0, mask)
    assert np.unique(objects[mask]).tolist() == list(range(1, objects.max() + 1))


def test_areas_counts_and_intensities_reach_a_table_in_which_names_stay_text(tmp_path):
    image = np.stack([COLUMNS.astype(float)] * 3)
    sheet = Sheet("@stack", image.shape, lambda: Planes(image))
    sheet.paint(0, (ROWS < 10) & (COLUMNS % 100 < 10), 4)
    sheet.accept(2)
    (result,) = measure([Subject(sheet, sheet.records, 0.25, "µm²", wants_numbers=True)], {4: "=cell"})
    assert [(row["area"], row["mean_intensity"]) for row in result.objects] == [(25, 4.5), (25, 104.5)]
    assert result.numbered[0, 0, [0, 50, 100]].tolist() == [1, 0, 2]
    assert [(row["count"], row["area"], row["mean_intensity"]) for row in totals(result.classes)] == [(2, 50, 54.5)]
    write_csv(tmp_path / "table.csv", result.classes)
    assert list(csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["'@stack", "0", "edited", "4", "'=cell", "2", "50.0", "µm²", "54.5"],
        ["'@stack", "2", "accepted", "4", "'=cell", "0", "0.0", "µm²", ""],
    ]
