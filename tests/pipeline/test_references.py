import numpy as np
import pytest

from napari_fewshot import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.pipeline.references import find_references
from napari_fewshot.pipeline.training import prepare_references

IMAGE = Image.from_array(np.arange(400).reshape(20, 20))


def prepare(pairs, kind="auto"):
    return prepare_references(find_references(pairs, kind))


def test_only_the_painted_planes_of_a_stack_are_references():
    labels = np.zeros((5, 20, 20), int)
    labels[1, :4], labels[3, :2] = 7, 300
    prepared = prepare([(Image.from_array(np.stack([IMAGE.array] * 5)), labels)])
    assert prepared.classes == (7, 300)
    assert [tile.masks.sum(axis=(1, 2)).tolist() for tile in prepared.tiles] == [
        [80, 0],
        [0, 40],
    ]


def test_masked_labels_are_unknown():
    labels = np.ma.masked_array(np.eye(20), mask=IMAGE.array >= 200)
    (reference,) = prepare([(IMAGE, labels)]).tiles
    assert (reference.known.sum(), reference.masks.sum()) == (200, 10)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros((20, 20), int), "reference 1 are empty"),
        (np.ones((20, 20), bool), "all foreground"),
        (np.eye(20) / 2, "whole numbers"),
        (-np.eye(20), "positive"),
        (IMAGE.array * 7 % 40, "number the objects of one class"),
        (np.eye(19), r"\(19, 19\).*\(20, 20\)"),
    ],
)
def test_unusable_labels_are_explained(labels, message):
    with pytest.raises(FewshotError, match=message):
        prepare([(IMAGE, labels)])


@pytest.mark.parametrize("count", [12, 300])
def test_numbered_objects_are_one_class(count):
    labels = (IMAGE.array + 1) * (IMAGE.array < count)
    assert prepare([(IMAGE, labels)]).classes == (1,)


def test_organs_of_unlike_sizes_stay_classes_and_the_user_can_decide():
    organs = np.searchsorted(np.cumsum(1.5 ** np.arange(12)), IMAGE.array, side="right") % 12
    assert len(prepare([(IMAGE, organs)]).classes) == 11
    assert prepare([(IMAGE, organs)], "objects").classes == (1,)
    assert len(prepare([(IMAGE, (IMAGE.array + 1) * (IMAGE.array < 12))], "classes").classes) == 12


def test_scribbles_and_parts_leave_the_rest_unknown():
    labels = np.zeros((20, 20), int)
    labels[2, 3:8], labels[9, 3:6] = 1, 2
    scribbled, part = (prepare([(IMAGE, labels)], kind) for kind in ("scribbles", "part"))
    assert (scribbled.classes, scribbled.tiles[0].known.sum()) == ((2,), 8)
    assert (part.classes, part.tiles[0].known.sum()) == ((1, 2), 40)
    with pytest.raises(FewshotError, match="1 is background"):
        prepare([(IMAGE, labels == 1)], "scribbles")
