"""Score maps, close-ups and painted planes, on any shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import balls

from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import Box
from napari_fewshot.following.framing import frame
from napari_fewshot.following.score_map import ScoreMap
from napari_fewshot.following.seeds import Sighting
from napari_fewshot.following.structures import Structure
from napari_fewshot.pipeline.painted_planes import find_crossing_planes, on_planes

SHAPE = (37, 90)
BALL = balls((20, 22, 24), [(10, 11, 12)], 8, depth_step=1)


@st.composite
def boxes(draw):
    spans = [sorted(draw(st.sets(st.integers(0, size), min_size=2, max_size=2))) for size in SHAPE]
    return Box(spans[0][0], spans[1][0], spans[0][1], spans[1][1])


@given(boxes(), boxes(), st.integers(0, 100))
def test_a_mask_is_kept_exactly_and_any_box_shows_its_part(own, other, seed):
    mask = np.zeros(SHAPE, bool)
    mask[own.slices] = np.random.default_rng(seed).random(own.shape) < 0.5
    mask[own.top, own.left] = True
    scores = ScoreMap.of_mask(mask)
    np.testing.assert_array_equal(scores.on(other) > 0, mask[other.slices])
    assert scores.extent == Box.around(mask)


@given(boxes(), st.none() | boxes())
def test_a_close_up_holds_its_structure_lies_on_the_plane_and_then_stays(extent, current):
    box = frame(extent, SHAPE, current)
    assert box.union(extent) == box
    assert box.intersection(Box(0, 0, *SHAPE)) == box
    assert frame(extent, SHAPE, box) == box


@given(st.dictionaries(st.integers(0, 2), st.sampled_from([[8], [11], [7, 13]]), min_size=1))
def test_painted_planes_are_found_in_any_direction(planes):
    pair = LabelledImage(Image.from_array(BALL), BALL & on_planes(planes, BALL.shape))
    assert find_crossing_planes(pair) == (planes if planes.keys() != {0} else {})


def test_a_solid_has_no_painted_planes():
    assert find_crossing_planes(LabelledImage(Image.from_array(BALL), BALL)) == {}


@pytest.mark.parametrize(("usual_share", "has_margin"), [(0.05, False), (0.5, True)])
def test_a_sighting_gains_its_margin_only_if_it_is_too_small(usual_share, has_margin):
    distances = np.hypot(*(np.indices((96, 96)) - 48))
    scores = np.select([distances < 12, distances < 20], [0.6, -0.12], -1).astype(np.float32)
    votes = [ScoreMap.of(Box(0, 0, 96, 96), scores)] * 5
    found = Sighting(votes, (96, 96), Structure(1, usual_share)).scores(2).scores > 0
    np.testing.assert_array_equal(found, distances < (20 if has_margin else 12))
