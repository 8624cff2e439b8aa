import csv
from functools import partial

import numpy as np
import pytest
from skimage.measure import regionprops_table

from napari_fewshot import measure
from napari_fewshot.core.image import Image
from napari_fewshot.io.tables import write_csv
from napari_fewshot.objects.frames import LabelledPlane
from napari_fewshot.objects.layout import Layout
from napari_fewshot.objects.measurements import Measurements, table_of

ROWS, COLUMNS = np.indices((60, 120))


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


def measure_planes(image, labels, by, class_names, positions=None, **options):
    regions = map(image.plane, positions) if positions else image.planes()
    planes = [
        LabelledPlane(region, partial(labels.__getitem__, region.index), {}) for region in regions
    ]
    return Measurements(image, planes, by, class_names, **options)


def test_objects_agree_with_scikit_image_and_their_rows_hold_plain_values():
    random = np.random.default_rng(0)
    pixels = random.random((60, 120, 2))
    labels = random.choice(np.uint32([0, 5, 4_000_000_000]), (60, 120), p=[0.7, 0.2, 0.1])
    image = Image.from_array(pixels, -1)
    measured = measure_planes(image, labels, "objects", {}, with_numbering=True)
    rows = measured.object_rows()
    numbered = measured.numbering.plane(())

    expected = regionprops_table(numbered, pixels, ("label", "area", "centroid", "intensity_mean"))
    columns = ["object", "area", "y", "x", "mean_intensity_0", "mean_intensity_1"]
    for column, values in zip(columns, expected.values(), strict=True):
        assert [row[column] for row in rows] == pytest.approx(values)
    label_of_object = np.array([0] + [row["label"] for row in rows])
    np.testing.assert_array_equal(label_of_object[numbered], labels)
    assert {type(value) for row in rows for value in row.values()} == {int, float, str}


def test_pixels_without_data_count_in_the_area_but_not_in_the_mean():
    pixels = np.ma.masked_array(np.full((60, 120), 3.0))
    pixels[0, 0] = np.nan
    pixels[0, 1] = 1000
    pixels[0, 1] = pixels[5] = np.ma.masked
    labels = np.select([ROWS == 0, ROWS == 5], [1, 2])
    partly, wholly = measure_planes(Image.from_array(pixels), labels, "classes", {}).total_rows()
    assert (partly["area"], partly["mean_intensity"]) == (120, 3)
    assert wholly["area"] == 120
    assert np.isnan(wholly["mean_intensity"])


def test_objects_do_not_link_across_a_plane_that_was_left_out():
    labels = np.ones((4, 6, 6), np.uint8)
    image = Image.from_array(np.arange(4).reshape(4, 1, 1) * labels)
    layout = Layout.of(image.label_axes)._replace(pixel_area=(0.5, "mm²"))
    measured = measure_planes(
        image, labels, "objects-3d", {1: "cell"}, [(0,), (1,), (3,)], layout=layout
    )
    assert [row["planes"] for row in measured.object_rows()] == [2, 1]
    (total,) = measured.total_rows()
    assert list(total.values()) == [
        3,
        1,
        "cell",
        2,
        0,
        108,
        "voxels",
        54,
        "mm²",
        pytest.approx(4 / 3),
    ]


def test_each_image_of_a_table_has_its_own_names_and_a_row_for_every_class():
    image = Image.from_array(ROWS)
    first = measure_planes(image, np.ones_like(ROWS), "classes", {1: "wood", 2: "water"})
    second = measure_planes(image, np.full_like(ROWS, 2), "classes", {2: "lake"})
    rows = [(row["class"], row["count"]) for row in table_of([first, second])]
    assert rows == [("wood", 1), ("water", 0), ("", 0), ("lake", 1)]
