import numpy as np
import pytest
from napari.layers import Image as ImageLayer

from napari_fewshot.core.image import Image
from napari_fewshot.gui.reviewing import object_layers
from napari_fewshot.session.measuring import prepare_measuring
from napari_fewshot.store.annotation import Annotation

PIXELS = np.zeros((6, 30, 40), np.uint8)


def paint(annotation, left, label=1):
    where = np.zeros(annotation.image.plane_shape, bool)
    where[:4, left : left + 4] = True
    for plane in annotation.image.planes():
        annotation.paint(plane, where, label)


def numbers_by_column(annotation):
    measured = prepare_measuring(annotation, "objects-3d")()
    return {int(row["x"]) - 1: row["object"] for row in measured.object_rows()}


def test_objects_keep_their_numbers_and_that_of_an_erased_one_is_not_reused():
    annotation = Annotation("stack", Image.from_array(PIXELS))
    for left in (10, 20, 30):
        paint(annotation, left)
    assert numbers_by_column(annotation) == {10: 1, 20: 2, 30: 3}
    paint(annotation, 30, label=0)
    paint(annotation, 21)
    assert numbers_by_column(annotation) == {10: 1, 21: 2}
    paint(annotation, 0)
    assert numbers_by_column(annotation) == {10: 1, 21: 2, 0: 4}
    annotation.set_image(Image.from_array(PIXELS, plane_axes=(0, 2)))
    assert len(numbers_by_column(annotation)) == 3


@pytest.mark.parametrize("plane_axes", [(1, 2), (0, 2)])
def test_a_long_stack_of_numbers_is_unpacked_by_plane(monkeypatch, plane_axes):
    annotation = Annotation("stack", Image.from_array(PIXELS, plane_axes=plane_axes))
    paint(annotation, 10)
    numbering = prepare_measuring(annotation, "objects")().numbering
    unpacked = object_layers.numbered_array(annotation.image, numbering)
    monkeypatch.setattr(object_layers, "_MAX_UNPACKED_VOXELS", 0)
    lazy = object_layers.numbered_array(annotation.image, numbering)
    assert unpacked.max() == annotation.image.plane_count
    np.testing.assert_array_equal(lazy.compute(), unpacked)


def test_a_layer_s_scale_gives_proportions_and_with_units_a_volume():
    image = Image.from_array(PIXELS)
    bare = object_layers.layout_of(image, ImageLayer(PIXELS, scale=(5, 2, 2)), is_time=False)
    assert (bare.steps, bare.voxel_volume) == ((2.5, 1, 1), (1, "voxels"))
    layer = ImageLayer(PIXELS, scale=(5, 2, 2), units="mm")
    volume = object_layers.layout_of(image, layer, is_time=False).voxel_volume
    assert volume == (pytest.approx(0.02), "mL")
    assert object_layers.layout_of(image, layer, is_time=True)[:2] == (0, None)
