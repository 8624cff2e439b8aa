import numpy as np
import pytest

from napari_fewshot import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.pipeline.numbered_objects import judge_values
from napari_fewshot.pipeline.references import find_references
from napari_fewshot.pipeline.training import prepare_references

IMAGE = Image.from_array(np.arange(400).reshape(20, 20))


def prepare(pairs, kind="auto"):
    return prepare_references(find_references([LabelledImage(*it) for it in pairs], kind)[0])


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


def blobs(colours, radius=9):
    """Draw a numbered disc of each colour on noise."""
    rows, columns = np.indices((64, 32 * len(colours)))
    is_disc = np.hypot(rows - 32, columns % 32 - 16) < radius
    labels = np.where(is_disc, columns // 32 + 1, 0)
    pixels = np.array([(20, 20, 20), *colours])[labels]
    noise = np.random.default_rng(0).normal(0, 3, pixels.shape)
    return Image.from_array(pixels + noise, -1), labels


def greys(count):
    return [(level,) * 3 for level in np.linspace(90, 220, count)]


@pytest.mark.parametrize("count", [4, 6, 12, 40])
def test_values_that_look_alike_are_the_objects_of_one_class(count):
    found = find_references([LabelledImage(*blobs(greys(count)))])
    assert found.references[0].labels.max() == 1
    assert found.guesses[0][1:] == ("label_kind", "classes")


def test_values_that_look_unlike_or_have_names_are_classes_and_the_user_can_decide():
    colours = [colour for colour in np.ndindex(3, 3, 3) if 0 in colour and 2 in colour]
    unlike = blobs(np.array(colours) * 100 + 20)
    assert len(prepare([unlike]).classes) == 12
    assert prepare([unlike], "objects").classes == (1,)
    teeth = blobs(greys(9))
    assert len(prepare([teeth], "classes").classes) == 9
    named = find_references([LabelledImage(*teeth)], names={1: "incisor", 9: "molar"})
    assert named.references[0].labels.max() == 9


def test_three_values_that_look_alike_are_a_question():
    with pytest.raises(FewshotError, match="three objects of one class or three classes"):
        prepare([blobs(greys(3))])
    assert prepare([blobs(greys(2))]).classes == (1, 2)


@pytest.mark.parametrize(("name", "count"), [("mr_abdomen", 4), ("mr_cardiac", 3)])
def test_real_organs_are_classes_on_every_plane(test_data, name, count):
    for file in (test_data / "stacks" / name).glob("*.image.*"):
        image = open_image(file)
        labels = read_labels(file.with_name(file.name.replace("image", "labels")))
        references = find_references([LabelledImage(image, labels)], "classes").references
        assert len(np.unique(labels)) == count + 1
        assert {judge_values([reference]) for reference in references} == {"classes"}


def test_sparse_labels_are_classes_and_leave_the_rest_unknown():
    labels = np.zeros((20, 20), int)
    labels[2, 3:8], labels[9, 3:6] = 1, 2
    prepared = prepare([(IMAGE, labels)], "sparse")
    assert (prepared.classes, prepared.tiles[0].known.sum()) == ((1, 2), 8)
    with pytest.raises(FewshotError, match="a second class"):
        prepare([(IMAGE, labels == 1)], "sparse")


def test_scribbles_and_parts_leave_the_rest_unknown():
    labels = np.zeros((20, 20), int)
    labels[2, 3:8], labels[9, 3:6] = 1, 2
    scribbled, part = (prepare([(IMAGE, labels)], kind) for kind in ("scribbles", "part"))
    assert (scribbled.classes, scribbled.tiles[0].known.sum()) == ((2,), 8)
    assert (part.classes, part.tiles[0].known.sum()) == ((1, 2), 40)
    with pytest.raises(FewshotError, match="1 is background"):
        prepare([(IMAGE, labels == 1)], "scribbles")
