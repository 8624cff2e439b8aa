import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_fewshot import FewshotError
from napari_fewshot.core.image import Image, find_channel_axis
from napari_fewshot.core.region import Box


@pytest.mark.parametrize(
    ("image", "labels", "axis"),
    [
        ((3, 64, 64), (64, 64), 0),
        ((64, 64, 3), (64, 64), 2),
        ((3, 64, 64), (3, 64, 64), None),
        ((5, 2, 9, 9), (5, 9, 9), 1),
    ],
)
def test_the_channel_axis_is_the_one_that_the_labels_lack(image, labels, axis):
    assert find_channel_axis(image, labels) == axis


def test_an_ambiguous_axis_names_the_choice():
    with pytest.raises(FewshotError, match=r"\[0, 1\].*channel_axis"):
        find_channel_axis((3, 3, 64, 64), (3, 64, 64))


def test_labels_one_pixel_off_get_both_shapes():
    with pytest.raises(FewshotError, match=r"\(64, 63\).*\(64, 64, 3\)"):
        find_channel_axis((64, 64, 3), (64, 63))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((64, 64, 3)), "channel_axis"),
        (np.zeros(64), "no plane"),
        (np.zeros((0, 9, 9)), "no plane"),
        (np.zeros((9, 9), complex), "real numbers"),
        (np.broadcast_to(np.uint8(0), (200_000, 200_000)), "10,000 megapixels"),
    ],
)
def test_what_cannot_be_segmented_is_refused(array, message):
    with pytest.raises(FewshotError, match=message):
        Image.from_array(array)


@given(st.data())
def test_planes_cover_any_layout_once(data):
    ndim = data.draw(st.integers(2, 5))
    plane_axes = tuple(sorted(data.draw(st.permutations(range(ndim)))[:2]))
    shape = [
        data.draw(st.integers(5, 7) if axis in plane_axes else st.integers(1, 3))
        for axis in range(ndim)
    ]
    channel_axis = data.draw(st.integers(-ndim - 1, ndim))
    first_channel = np.arange(1, np.prod(shape) + 1).reshape(shape)
    pixels = np.stack([first_channel, -first_channel], channel_axis)
    image = Image.from_array(pixels, channel_axis, plane_axes)

    rebuilt = np.zeros(image.shape, int)
    for plane in image.planes():
        rebuilt[plane.index] -= plane.read()[..., 1]
        part = plane.with_box(Box(1, 2, 4, 4))
        np.testing.assert_array_equal(part.read([0]), -plane.read()[1:4, 2:4, 1:])
    np.testing.assert_array_equal(rebuilt, first_channel)
    assert [plane.plane_number for plane in image.planes()] == list(range(image.plane_count))


def test_an_array_s_identity_follows_its_pixels_and_its_shape():
    pixels = np.zeros((2, 1030, 6), np.uint8)
    identity = Image.from_array(pixels).identity
    assert Image.from_array(pixels.copy()).identity == identity
    assert Image.from_array(pixels.reshape(2, 6, 1030)).identity != identity
    pixels[-1, -1, -1] = 1
    assert Image.from_array(pixels).identity != identity
