"""The picture that a network sees does not depend on how an image is stored."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from support import abdomen, scene

from napari_fewshot import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.features.view import View
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.references import find_references
from napari_fewshot.pipeline.training import prepare_references

COLOUR = data.astronaut()[:256:2, 130:386:2] // 2 + 40
GREY = data.coins()[::2, ::3, None]
MASK = GREY[..., 0] > 120


def image_of(pixels, **facts):
    return replace(Image.from_array(pixels, -1), **facts)


def view_from(image, labels, **options):
    references = find_references([LabelledImage(image, labels)], "classes").references
    return prepare_references(references, Settings(**options)).view


def shown(pixels, view=None, position=(), **facts):
    image = image_of(pixels, **facts)
    return (view or View()).for_image(image).read(image.plane(position)).tile.rgb.astype(int)


def assert_alike(first, second, tolerance=1):
    assert first.shape == second.shape
    assert np.abs(first - second).max() <= tolerance


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "RGB"])
@given(st.floats(1e-6, 1e6), st.floats(-1000, 1000))
def test_gain_and_offset_do_not_change_the_picture(pixels, gain, offset):
    view = view_from(image_of(pixels), pixels[..., 0] > 120)
    assert_alike(shown((pixels + offset) * gain, view), shown(pixels, view))


@pytest.mark.parametrize("dtype", [">u2", np.int16, np.int32, np.float32, np.float64])
def test_the_number_type_does_not_change_the_picture(dtype):
    assert_alike(shown(COLOUR.astype(dtype)), shown(COLOUR), 0)


def test_bool_rgba_and_grey_saved_as_rgb_equal_the_plain_picture():
    assert_alike(shown(GREY > 100), shown((GREY > 100) * np.uint8(255)), 0)
    assert_alike(shown(np.repeat(GREY, 3, -1)), shown(GREY), 0)
    rgba = np.dstack([COLOUR, np.full(COLOUR.shape[:2], 255, np.uint8)])
    assert_alike(shown(rgba, view_from(image_of(rgba), rgba[..., 0] > 99)), shown(COLOUR), 0)


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "RGB"])
@given(st.sampled_from([4095, 65535, 1e30, -9999]), st.integers(1, 30), st.integers(5, 90))
def test_a_speck_does_not_change_the_rest(pixels, value, side, corner):
    clean = pixels.astype(np.float32) * 10
    clean[corner : corner + side, corner : corner + side] = np.median(clean)
    specked = clean.copy()
    specked[corner : corner + side, corner : corner + side] = value
    is_rest = (specked == clean).all(-1)
    # A bright pixel that touches the speck no longer counts as hot.
    assert_alike(shown(specked)[is_rest], shown(clean)[is_rest], 16)


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "RGB"])
@given(st.sampled_from([0, -9999, 65535, np.nan]), st.tuples(*[st.integers(0, 90)] * 4))
def test_a_frame_is_cut_off_whether_or_not_it_is_declared(pixels, value, widths):
    framed = np.pad(pixels.astype(float), [widths[:2], widths[2:], (0, 0)], constant_values=value)
    assert_alike(shown(framed), shown(pixels), 0)


def test_the_corners_of_a_turned_scene_are_no_data():
    is_corner = np.add(*np.indices(MASK.shape)) < 60
    image = image_of(np.where(is_corner[..., None], 0, GREY.astype(int) + 500))
    tile = View().read(image.plane()).tile
    np.testing.assert_array_equal(tile.valid, ~is_corner)
    assert_alike(tile.rgb[~is_corner].astype(int), shown(GREY)[~is_corner], 3)


def test_a_flat_background_is_not_padding_but_a_frame_around_it_is():
    image, labels = scene(0)
    cut_out = np.where(labels[..., None] > 0, image, 0).astype(int)
    view = view_from(image_of(cut_out), labels)
    assert view.read(image_of(cut_out).plane()).tile.valid.all()
    framed = np.pad(cut_out, [(9, 3), (0, 20), (0, 0)], constant_values=-9999)
    assert_alike(shown(framed, view), shown(cut_out, view), 0)


def test_a_small_spot_shows_and_a_hot_pixel_does_not_dim_it():
    plane = np.random.default_rng(0).normal(100, 2, (512, 512, 1)).astype(np.uint16)
    plane[40:44, 40:44] = 900
    plane[300:303, 300:303] = 65535
    picture = shown(plane)
    assert picture[41, 41, 0] == 255
    assert np.percentile(picture, 99) < 10


@pytest.mark.parametrize("level", [100, 880, 30_000])
def test_an_empty_plane_is_not_blown_up_but_a_dim_exposure_is(level):
    reference = scene(0)[0][..., :1].astype(np.uint16) * 4
    view = view_from(image_of(reference), scene(0)[1])
    noise = np.random.default_rng(0).normal(level, 8, reference.shape).astype(np.uint16)
    assert shown(noise, view).std() < 8
    assert shown(reference // 8, view).max() == 255


def test_only_colours_share_a_window():
    stains = COLOUR * [100, 1, 50]
    assert np.ptp(shown(stains, is_rgb=False), axis=(0, 1)).tolist() == [255] * 3
    warm = COLOUR * [1, 0.7, 0.4]
    assert np.ptp(shown(warm, view_from(image_of(warm), warm[..., 0] > 99))[..., 2]) < 128
    # An array does not say, but one of its channels would be black.
    assert np.ptp(shown(stains, view_from(image_of(stains), warm[..., 0] > 99))[..., 1]) == 255


@pytest.mark.parametrize("channels", [2, 5, 13])
def test_the_last_of_many_channels_shows(channels):
    plane = np.zeros((16, 16, channels), np.uint16)
    plane[4:8, 4:8, -1] = 30
    np.testing.assert_array_equal(shown(plane).max(-1) == 255, plane[..., -1] > 0)


def test_a_stack_keeps_one_window_unless_each_plane_is_to_have_its_own():
    stack = np.stack([GREY, GREY // 2])
    labels = np.stack([MASK, MASK & False])
    assert shown(stack, view_from(image_of(stack), labels), (1,)).max() < 160
    assert shown(stack, view_from(image_of(stack), labels, contrast="plane"), (1,)).max() == 255


def test_unrelated_pictures_in_a_stack_each_get_their_own_window():
    stack = np.stack([GREY, data.camera()[:152, :128, None] // 4 + 9])
    view = view_from(image_of(GREY), MASK)
    assert_alike(shown(stack, view, (1,)), shown(stack[1], view), 0)


def test_soft_tissue_fills_the_window_and_keeps_its_grey_in_the_next_patient():
    scan, labels = abdomen(0)
    view = view_from(Image.from_array(scan[3]), labels[3])
    picture = shown(scan[3][..., None], view)[..., 0]
    organ = np.median(picture[labels[3] > 0])
    assert organ - np.median(picture[abs(scan[3]) < 20]) > 30
    other, other_labels = abdomen(1)
    other[:, 5:25, 5:25] = np.linspace(0, 3000, 20)  # Metal.
    found = shown(other[..., None], view, (3,))[other_labels[3] > 0]
    assert np.median(found) == pytest.approx(organ, abs=3)


def test_a_scene_keeps_the_references_window_unless_its_units_are_others():
    bands = np.dstack([COLOUR, COLOUR[::-1, :, :2]]).astype(float) * 10
    on_map = {"directions": ("south", "east")}
    view = view_from(image_of(bands, **on_map), COLOUR[..., 0] > 120)
    whole = shown(bands, view, **on_map)
    assert_alike(shown(bands[:40, :40], view, **on_map), whole[:40, :40], 0)
    for other_units in (bands / 10_000, bands + 1000, bands * 0.6):
        assert_alike(shown(other_units, view, **on_map), whole)


def test_given_limits_hold_for_every_image():
    view = view_from(image_of(GREY), MASK, contrast="100,151")
    assert_alike(shown(GREY // 2, view)[..., :1], (GREY // 2 - 100.0).clip(0, 51) * 5)
    for limits, message in [
        ("5,1", "lower and a higher"),
        ("0,1,0,1", "2 pairs"),
        ("900,999", "show nothing"),
    ]:
        with pytest.raises(FewshotError, match=message):
            view_from(image_of(GREY), MASK, **dict(Settings.checked({"contrast": limits})))


def test_a_correction_does_not_change_the_view():
    scan, labels = abdomen(0)
    found = find_references([LabelledImage(Image.from_array(scan), labels)]).references
    corrections = [replace(reference, is_correction=True) for reference in found[1:]]
    first = prepare_references(found[:1]).view
    assert prepare_references([found[0], *corrections]).view == first
