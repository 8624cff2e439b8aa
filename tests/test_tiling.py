import dask.array as da
import numpy as np
import PIL.Image
import pytest
from support import QUICK, QUICK_MPA, iou

from napari_fewshot import FewshotError, fit, load, measure
from napari_fewshot.core.image import Image
from napari_fewshot.evaluation.dataset import Dataset


def discs(shape, centres, radius=14, seed=0):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    mask = np.zeros(shape, bool)
    for row, column in centres:
        mask |= np.hypot(rows - row, columns - column) < radius
    return (np.random.default_rng(seed).normal(300, 20, shape) + 500 * mask).astype(np.uint16), mask


REFERENCE = discs((160, 160), [(40, 50), (110, 100)], seed=1)
SCENE = discs((600, 740), [(30, 30), (150, 152), (300, 440), (580, 700)])


@pytest.fixture(scope="module")
def segmenter():
    return fit([REFERENCE], size=168, device="cpu", pixel_size=2)


@pytest.mark.parametrize(
    ("method", "options"), [("probe", {"size": 168}), ("cps", QUICK), ("mpa", QUICK_MPA)]
)
def test_a_wider_scene_is_tiled_and_the_same_view_enlarged_is_not(method, options):
    pipeline = fit([REFERENCE], method, **options).pipeline()
    image = discs((160, 160), [(60, 110), (120, 40)])[0]
    assert pipeline.tile_shape(Image.from_array(np.tile(image, (4, 4)))) == (160, 160)
    assert (
        pipeline.tile_shape(
            Image.from_array(np.array(PIL.Image.fromarray(image).resize((640, 640))))
        )
        is None
    )


def test_objects_on_seams_are_whole_and_empty_tiles_stay_empty(segmenter):
    assert iou(segmenter.predict(SCENE[0]), SCENE[1]) > 0.85


def test_a_strip_keeps_its_scale(segmenter):
    image, truth = discs((40, 1500), [(20, 100), (18, 900)])
    assert iou(segmenter.predict(image), truth) > 0.8


def test_pixel_sizes_set_the_tiles_and_the_user_has_the_last_word(segmenter, tmp_path):
    tiles = [
        segmenter.pipeline().tile_shape(Image.from_array(SCENE[0]).with_pixel_size((size, size)))
        for size in (2, 4, 0.5)
    ]
    assert tiles == [(160, 160), (80, 80), None]
    segmenter.save(tmp_path / "saved")
    assert load(tmp_path / "saved").pipeline().tile_shape(Image.from_array(SCENE[0])) == (160, 160)
    assert (
        load(tmp_path / "saved", tiling="whole").pipeline().tile_shape(Image.from_array(SCENE[0]))
        is None
    )


def test_a_large_reference_of_small_objects_is_cut_into_tiles():
    (image, labels), (target, truth) = (
        discs((1100, 1100), np.random.default_rng(seed).integers(0, 1100, (60, 2)), 5, seed)
        for seed in (0, 1)
    )
    segmenter = fit([(image, labels)], device="cpu")
    assert segmenter.predictor.header.scale.shape == (448, 448)
    assert iou(segmenter.predict(target), truth) > 0.8


@pytest.mark.parametrize("in_squares", [False, True])
def test_a_lazy_scene_gives_the_same_labels(segmenter, monkeypatch, in_squares):
    if in_squares:
        monkeypatch.setattr("napari_fewshot.pipeline.lazy.MAX_PLANE_PIXELS", 0)
        monkeypatch.setattr("napari_fewshot.pipeline.lazy._CHUNK_SIDE", 400)
    lazy = segmenter.predict(da.from_array(SCENE[0], 200))
    assert lazy.npartitions == (4 if in_squares else 1)
    np.testing.assert_array_equal(lazy.compute(), segmenter.predict(SCENE[0]))


def test_what_is_past_the_limits_is_refused_unread(segmenter):
    with pytest.raises(FewshotError, match="10,000 megapixels"):
        segmenter.predict(da.zeros((200_000, 200_000), chunks=50_000))
    with pytest.raises(FewshotError, match="120 megapixels"):
        measure(da.zeros((20_000, 20_000)), da.zeros((20_000, 20_000)))


def test_chosen_channels_alone_count():
    noise = np.random.default_rng(0).integers(0, 60000, (160, 160, 4), np.uint16)
    segmenter = fit([(np.dstack([noise, REFERENCE[0]]), REFERENCE[1])], size=168, channels=4)
    first, second = (
        segmenter.predict(np.dstack([other, REFERENCE[0]])) for other in (noise, noise * 0)
    )
    np.testing.assert_array_equal(first, second)
    with pytest.raises(FewshotError, match="no channel 4"):
        fit([REFERENCE], channels="0,4")


def test_a_close_up_s_larger_photos_are_seen_whole(test_data):
    dataset = Dataset(test_data / "data" / "isic")
    entry = dataset.fixed_classes[0]
    segmenters = [fit([dataset.read(key, entry.label)]) for key in entry.references]
    for key in entry.queries[:6]:
        photo = PIL.Image.fromarray(dataset.read(key, entry.label)[0].array)
        larger = Image.from_array(np.array(photo.resize((512, 384))), -1)
        assert [each.pipeline().tile_shape(larger) for each in segmenters] == [None] * 5


def test_one_small_object_in_a_wide_scene_is_found_from_a_close_up():
    segmenter = fit([discs((160, 160), [(70, 90)], seed=1)], size=168, device="cpu")
    image, truth = discs((960, 960), [(300, 282)])
    assert iou(segmenter.predict(image), truth) > 0.85


def test_a_stack_is_judged_by_a_plane_that_shows_something():
    segmenter = fit([REFERENCE], size=168, device="cpu")
    stack = np.stack([SCENE[0], *(discs((600, 740), [], seed=seed)[0] for seed in (1, 2))])
    assert segmenter.pipeline().tile_shape(Image.from_array(stack)) == (160, 160)
