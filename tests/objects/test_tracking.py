import numpy as np
import pytest

from napari_fewshot import measure

ROWS, COLUMNS = np.indices((160, 160))


def movie(frames):
    """Draw discs, each as bright as its index, from their centres in each frame."""
    image = np.zeros((len(frames), 160, 160), np.uint8)
    for plane, centres in zip(image, frames, strict=True):
        for index, (y, x) in enumerate(centres, start=1):
            plane[np.hypot(ROWS - y, COLUMNS - x) < 5] = index
    return image


def identities(rows):
    return {(row["object"], row["mean_intensity"]) for row in rows}


@pytest.mark.parametrize("by", ["objects", "objects-3d"])
def test_numbers_last_through_movement_drift_and_a_missed_frame(by):
    random = np.random.default_rng(0)
    centres = np.array([(50, 40), (52, 62), (75, 45), (80, 70), (100, 42), (62, 85)])
    drifts = [(0, 0), (25, 10), (-5, 40), (10, 55), (-20, 30)]
    image = movie([centres + drift + random.uniform(-3, 3, (6, 2)) for drift in drifts])
    image[2][image[2] == 3] = 0
    rows = measure(image, image > 0, by=by, stack_axes="t")
    assert (len(rows), len(identities(rows)), max(row["object"] for row in rows)) == (29, 6, 6)
    assert [row["frame"] for row in rows] == [row["plane"] for row in rows]
    assert "volume" not in rows[0]


def test_an_object_that_appears_far_from_one_that_left_is_new():
    image = movie([[(20, 20), (40, 20), (20, 50)], [(20, 20), (40, 20), (140, 140)]])
    rows = measure(image, image > 0, by="objects", stack_axes="t")
    assert [row["object"] for row in rows] == [1, 2, 3, 1, 3, 4]


@pytest.mark.parametrize("axes", ["tz", "zt"])
def test_volumes_are_followed_in_time_and_never_joined_along_it(axes):
    frames = movie([[(40, 40), (44, 80)], [(48, 44), (42, 82)], [(56, 48), (40, 84)]])
    image = np.stack([frames] * 4, axis=axes.index("z"))
    options = {"stack_axes": axes, "pixel_size": (2e-6, 1e-6, 1e-6)}
    rows = measure(image, image > 0, by="objects-3d", **options)
    assert [(row["frame"], row["planes"]) for row in rows] == [(t // 2, 4) for t in range(6)]
    assert identities(rows) == {(1, 1), (2, 2)}
    totals = measure(image, image > 0, by="volumes", **options)
    assert [row["volume"] for row in totals] == pytest.approx([2 * rows[0]["volume"]] * 3)
