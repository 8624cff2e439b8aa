import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import scene

from napari_fewshot.features.contrast import Contrast, stretch_channels

COLOUR = scene(0)[0]
GREY = COLOUR[..., :1]


@given(st.floats(1e-6, 1e6), st.floats(-1000, 1000))
def test_gain_and_offset_do_not_change_a_grey_picture(gain, offset):
    shown = Contrast().apply((GREY + offset) * gain).rgb
    assert np.abs(shown.astype(int) - Contrast().apply(GREY).rgb).max() <= 1


@pytest.mark.parametrize(
    "stored",
    [
        COLOUR,
        COLOUR / 255,
        COLOUR.astype(">u2") * 257,
        COLOUR.astype(np.int32),
        np.dstack([COLOUR, GREY * 0 + 255]),
    ],
    ids=["uint8", "0..1", "uint16", "int32", "RGBA"],
)
def test_a_photo_keeps_its_colours(stored):
    np.testing.assert_array_equal(Contrast().apply(stored).rgb, COLOUR)


def test_bool_and_grey_saved_as_rgb_equal_the_plain_picture():
    np.testing.assert_array_equal(
        Contrast().apply(GREY > 100).rgb, Contrast().apply((GREY > 100) * np.uint8(255)).rgb
    )
    np.testing.assert_array_equal(
        Contrast().apply(np.repeat(GREY, 3, -1)).rgb, Contrast().apply(GREY).rgb
    )


def test_a_small_spot_shows_and_a_hot_pixel_does_not_dim_it():
    plane = np.random.default_rng(0).normal(100, 2, (512, 512, 1)).astype(np.uint16)
    plane[40:44, 40:44] = 900
    plane[300, 300] = 65535
    picture = Contrast().apply(plane).rgb
    assert picture[41, 41, 0] == 255
    assert np.percentile(picture, 99) < 10


@pytest.mark.parametrize("level", [100, 880])
def test_an_empty_plane_is_not_blown_up_but_a_dim_exposure_is(level):
    reference = GREY.astype(np.uint16) * 4
    usual = stretch_channels(reference).limits
    noise = np.random.default_rng(0).normal(level, 8, GREY.shape).astype(np.uint16)
    assert Contrast(usual).apply(noise).rgb.std() < 4
    assert Contrast(usual).apply(reference // 8).rgb.max() == 255


@pytest.mark.parametrize("channels", [2, 5, 13])
def test_the_last_of_many_channels_shows(channels):
    plane = np.zeros((16, 16, channels), np.uint16)
    plane[4:8, 4:8, -1] = 30
    np.testing.assert_array_equal(Contrast().apply(plane).rgb.max(-1) == 255, plane[..., -1] > 0)


def test_no_data_is_marked_and_does_not_shift_the_contrast():
    bordered = np.ma.masked_equal(
        np.pad(GREY.astype(int), [(0, 0), (8, 0), (0, 0)], constant_values=-9999), -9999
    )
    tile = Contrast().apply(bordered)
    np.testing.assert_array_equal(tile.valid, ~bordered.mask[..., 0])
    assert np.abs(tile.rgb[:, 8:].astype(int) - Contrast().apply(GREY).rgb).max() <= 3
