import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import boxes

from napari_fewshot import Segmenter
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Box
from napari_fewshot.features.contrast import Contrast
from napari_fewshot.features.device import choose_device
from napari_fewshot.methods.protocol import Scores
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.header import Header
from napari_fewshot.pipeline.predictor import Predictor, Task, TileCache, Viewing
from napari_fewshot.pipeline.scale import Scale
from napari_fewshot.pipeline.tiling import overlaps

PLANE_SHAPES = st.tuples(st.integers(5, 90), st.integers(5, 90))
TILE_SHAPES = st.tuples(st.integers(8, 40), st.integers(8, 40))


class StandIn:
    """A method that needs no network: `logits_of` gives a tile's logits from its values."""

    def __init__(self, logits_of):
        self.logits_of = logits_of

    def score(self, tiles):
        return [Scores(self.logits_of(tile.values[..., 0])) for tile in tiles]


def stand_in_predictor(logits_of, class_count, tile_shape):
    header = Header(
        method="probe",
        settings={},
        classes=range(1, class_count + 1),
        channels=1,
        channel_axis=None,
        contrast=Contrast(),
        scale=Scale(tile_shape, pixel_size=None, is_tiled=True),
    )
    return Predictor(header, {}, Settings(), choose_device("cpu"), StandIn(logits_of))


def predict(predictor, region):
    viewing = Viewing(predictor.view, predictor.header.scale.shape)
    (prediction,) = predictor.predict(Task((region,), viewing), TileCache())
    return prediction


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@given(PLANE_SHAPES, TILE_SHAPES, st.data())
def test_the_tiles_weights_add_up_to_one_in_a_box_and_to_nothing_outside(shape, tile_shape, data):
    box = data.draw(boxes(shape))
    total = np.zeros(shape)
    for overlap in overlaps(shape, tile_shape, box):
        assert overlap.tile.shape == tuple(np.minimum(shape, tile_shape))
        assert (overlap.weights > 0).all()
        total[overlap.shared.slices] += overlap.weights
    total[box.slices] -= 1
    np.testing.assert_allclose(total, 0, atol=1e-5)


@given(PLANE_SHAPES, TILE_SHAPES, st.data())
def test_blending_gives_back_any_box_of_what_the_tiles_show(shape, tile_shape, data):
    pixels = noise(shape)
    region = Image.from_array(pixels).plane().with_box(data.draw(boxes(shape)))
    predictor = stand_in_predictor(lambda values: np.stack([values, -values]), 2, tile_shape)
    shown = pixels[region.box.slices]
    np.testing.assert_allclose(predict(predictor, region).logits, [shown, -shown], atol=1e-5)


@given(PLANE_SHAPES, TILE_SHAPES, st.data())
def test_a_pixel_s_label_does_not_depend_on_the_region_asked_for(shape, tile_shape, data):
    def coarse_logits(values):  # Tiles disagree about the pixels that they share.
        return np.stack([values[::3, ::3], values[::-3, ::-3]])

    predictor = stand_in_predictor(coarse_logits, 2, tile_shape)
    plane = Image.from_array(noise(shape)).plane()
    box = data.draw(boxes(shape))
    whole = predict(predictor, plane).labels
    np.testing.assert_array_equal(predict(predictor, plane.with_box(box)).labels, whole[box.slices])


def test_tiles_that_disagree_leave_no_step():
    first, second = overlaps((9, 700), (9, 400), Box(0, 0, 9, 700))
    blended = np.zeros((9, 700))
    blended[first.shared.slices] -= first.weights
    blended[second.shared.slices] += second.weights
    assert blended[0, [0, -1]] == pytest.approx([-1, 1])
    assert np.abs(np.diff(blended[0])).max() < 0.06


def test_32_classes_on_a_wide_strip_never_hold_logits_for_its_whole_width():
    def logits_of(_values):
        logits = np.full((32, 4, 4), -1, np.float32)
        logits[-1] = 1
        return logits

    strip = noise((128, 20_000))
    segmenter = Segmenter(stand_in_predictor(logits_of, 32, (128, 512)))
    tracemalloc.start()
    try:
        labels = segmenter.predict(strip)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (labels == 32).all()
    assert peak < 32 * strip.nbytes / 4
