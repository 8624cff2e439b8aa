import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import disk

from napari_fewshot.methods.cps.refinement import choose_radius, open_then_close


def test_a_speck_goes_and_a_hole_closes():
    band = np.zeros((20, 20), bool)
    band[3:14] = True
    flawed = band.copy()
    flawed[8, 8], flawed[17, 17] = False, True
    np.testing.assert_array_equal(open_then_close(flawed, 1), band)


def test_the_only_object_is_never_erased():
    speck = np.zeros((20, 20), bool)
    speck[9:11, 9:11] = True
    np.testing.assert_array_equal(open_then_close(speck, 4), speck)


@pytest.mark.parametrize("value", [False, True], ids=["empty", "full"])
def test_a_uniform_mask_stays_as_it_is(value):
    mask = np.full((20, 20), value)
    np.testing.assert_array_equal(open_then_close(mask, 4), mask)


@given(st.integers(0, 1000), st.integers(1, 3))
def test_it_equals_the_textbook_operations(seed, radius):
    mask = np.pad(
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40)), 2) > -0.05, 8
    )
    expected = ndimage.binary_closing(ndimage.binary_opening(mask, disk(radius)), disk(radius))
    np.testing.assert_array_equal(open_then_close(mask, radius), expected)


def test_the_disc_shrinks_to_spare_what_the_references_show():
    def stripes(width):
        return np.indices((200, 200))[0] % 100 // width == 1

    assert [choose_radius([stripes(width)], 0.02) for width in (40, 6, 1)] == [0.02, 0.01, 0.0]
