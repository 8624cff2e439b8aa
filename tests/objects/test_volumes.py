import csv

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from skimage.measure import label

from napari_fewshot import measure
from napari_fewshot.cli import main
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.objects import splitting
from napari_fewshot.objects.bodies import connected_bodies, paint

SPACING = (2e-6, 1e-6, 1e-6)


def balls(centres, radius=8, shape=(30, 60, 60)):
    """Centres are in µm, and planes are 2 µm apart."""
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    masks = [(2 * z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2 < radius**2 for a, b, c in centres]
    return np.any(masks, axis=0).astype(np.uint8)


def objects(labels, **options):
    return measure(labels, labels, **{"by": "objects-3d", "pixel_size": SPACING} | options)


def test_bodies_are_the_connected_parts_of_each_class():
    labels = np.random.default_rng(0).choice(3, (12, 20, 20), p=[0.7, 0.15, 0.15])
    bodies = list(connected_bodies(labels))
    painted = np.stack(list(paint(bodies, 12, (20, 20))))
    np.testing.assert_array_equal(np.array([0] + [body.label for body in bodies])[painted], labels)
    assert label(labels, connectivity=3).max() <= len(bodies) < label(labels, connectivity=1).max()
    touch = (labels[1:] == labels[:-1]) & (labels[1:] > 0)
    np.testing.assert_array_equal(painted[1:][touch], painted[:-1][touch])


@pytest.mark.parametrize("offset", [(13, 0, 0), (0, 13, 0), (8, 8, 7)])
def test_touching_balls_part_in_any_direction(offset):
    rows = objects(balls([(20, 20, 20), np.add(20, offset)]))
    assert [row["volume"] for row in rows] == pytest.approx([4 / 3 * np.pi * 8**3] * 2, rel=0.1)
    assert (rows[0]["z"], rows[0]["volume_unit"]) == (pytest.approx(10, abs=0.5), "µm³")


def test_a_deep_clump_is_split_in_slabs_with_the_same_result(monkeypatch):
    centres = [(z, y, x) for z in range(8, 300, 10) for y in (10, 20) for x in (10, 20)]
    labels = balls(centres, radius=6, shape=(155, 30, 30))
    at_once = objects(labels)
    monkeypatch.setattr(splitting, "_MAX_WORKING_VOXELS", 1000)
    in_slabs = objects(labels)
    assert len(at_once) == len(in_slabs) == len(centres)
    assert sum(row["area"] for row in in_slabs) == pytest.approx(labels.sum())


def test_a_wall_of_uneven_thickness_stays_whole():
    z, y, x = np.ogrid[:12, -30:30, -30:30]
    half_width = 3 + np.cos(3 * np.arctan2(y, x))
    assert len(objects((abs(np.hypot(y, x) - 20) < half_width) & (z > 1))) == 1


def test_references_join_an_organ_over_a_missed_plane_but_not_over_an_empty_reference():
    labels = balls([(30, 30, 30)], radius=24)
    labels[15] = 0
    assert len(objects(labels, reference_planes=[12])) == 1
    assert len(objects(labels, reference_planes=[12, 15])) == 2


def test_specks_are_in_the_volume_but_no_objects_and_a_small_ball_is_one(caplog):
    labels = balls([(30, 20, 20)], radius=16) | balls([(30, 50, 50)], radius=4)
    labels[2, 50:53, 3:6] = 1
    assert len(objects(labels)) == 2
    assert "keep_specks" in caplog.text
    assert len(objects(labels, keep_specks=True)) == len(objects(labels, reference_planes=[2])) == 3
    (total,) = objects(labels, by="volumes")
    assert (total["count"], total["specks"]) == (2, 1)
    assert total["volume"] == pytest.approx(2 * labels.sum())


@pytest.mark.parametrize(
    ("pixel_size", "volume", "unit"),
    [((5e-3, 2e-3, 1e-3), 1, "mL"), (1e-3, 100, "voxels"), (None, 100, "voxels")],
)
def test_a_volume_needs_all_three_spacings(pixel_size, volume, unit):
    (row,) = objects(np.ones((4, 5, 5), int), by="volumes", pixel_size=pixel_size)
    assert (row["volume"], row["volume_unit"]) == (pytest.approx(volume), unit)


@pytest.mark.parametrize(
    "options",
    [{"reference_planes": [4]}, {"stack_axes": "tz"}, {"stack_axes": "x"}, {"pixel_size": [1] * 4}],
)
def test_options_that_do_not_fit_are_refused(options):
    with pytest.raises(FewshotError):
        objects(np.ones((4, 5, 5), int), **options)


def test_the_command_prints_and_saves_volumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "masks").mkdir()
    for name in ("scan.tif", "masks/scan.tif"):
        tifffile.imwrite(name, np.ones((10, 20, 20), np.uint8))
    line = (
        "measure scan.tif --masks masks --by volumes --pixel-size 5e-3,2e-3,2e-3 "
        "--reference-planes 2,5 --class-name 1 spleen -o volumes.csv"
    )
    assert "scan.tif: spleen 80 mL" in CliRunner().invoke(main, line.split()).output
    (row,) = csv.DictReader((tmp_path / "volumes.csv").read_text("utf-8-sig").splitlines())
    assert (row["volume"], row["volume_unit"], row["count"]) == ("80.0", "mL", "1")
