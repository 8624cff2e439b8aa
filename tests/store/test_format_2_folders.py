"""Projects and output folders of format 2 open whole, also after they were moved."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import scene
from work import plane, shown, states

from napari_fewshot.session.project import Project

FIXTURES = Path(__file__).parents[1] / "fixtures"
STRIPE = np.indices((96, 128))[0] < 10


@pytest.mark.parametrize("folder", ["images", "out"])
def test_masks_edits_states_doubts_and_choices_are_as_they_were_stored(tmp_path, folder):
    project = Project(shutil.copytree(FIXTURES / "folders-format-2", tmp_path / "moved") / folder)
    project.close()
    annotations = project.annotations
    expected = [scene(1)[1], np.where(STRIPE, 7, scene(2)[1]), scene(3)[1]]
    np.testing.assert_array_equal([shown(each) for each in annotations], expected)
    np.testing.assert_array_equal(annotations[1].by_hand(plane(annotations[1])), STRIPE)
    assert states(annotations) == ["accepted", "edited", "predicted"]
    assert [each.doubt(plane(each)) for each in annotations] == [0.1, 0.2, 0.3]
    assert (project.choices.class_names, project.choices.threshold) == ({3: "disc"}, 0.6)


def test_work_on_files_that_are_now_read_differently_stays_on_its_pixels(tmp_path):
    """A TIFF with an orientation, one with a fourth band, and two slices of a series."""
    folder = shutil.copytree(FIXTURES / "folders-format-2" / "turned", tmp_path / "moved")
    pixels, labels = (each[::4, ::4] for each in scene(1))
    for _ in range(2):
        project = Project(folder)
        turned, banded, *slices = project.annotations
        assert (project.notices, project.skipped, len(slices)) == ([], [], 2)
        for annotation in project.annotations:
            np.testing.assert_array_equal(shown(annotation), np.where(STRIPE[::4, ::4], 7, labels))
        np.testing.assert_array_equal(plane(turned).read(), pixels)
        assert (plane(banded).read().shape[-1], slices[0].image.section) == (4, "axial")
        project.close()
