"""The annotation loop, driven without a window."""

import numpy as np
import pytest
from PIL import Image as Picture
from support import iou, scene
from work import plane, predict, shown, states, stroke

from napari_fewshot import fit, segment_files
from napari_fewshot.core.image import Image
from napari_fewshot.core.prediction import Prediction
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import Box
from napari_fewshot.features.cache import embeddings
from napari_fewshot.pipeline.scale import cut_large_references
from napari_fewshot.session.clicks import outline, surroundings
from napari_fewshot.session.review import review_order, step_through
from napari_fewshot.session.session import Session
from napari_fewshot.session.training_set import MAX_ACCEPTED, TrainingSet
from napari_fewshot.store.annotation import Annotation

SMALL = {"size": 112, "device": "cpu"}
STRIPE = np.indices((96, 128))[0] < 10


def blank(shape):
    return Annotation("blank", Image.from_array(np.broadcast_to(np.uint8(0), shape)))


def session_on(images, references=()):
    session = Session()
    session.options = SMALL
    session.targets = [Annotation("image", Image.from_array(image, -1)) for image in images]
    for annotation in session.targets:
        session.add(annotation)
    session.references = [
        LabelledImage(session.targets[number].image, labels) for number, labels in references
    ]
    return session


def test_the_most_doubtful_come_first_and_the_accepted_last():
    annotation = blank((5, 8, 9))
    for number, doubt in enumerate([0.1, 0.9, 0.5, 0.7]):
        predict(annotation, np.ones((8, 9)), number, doubt)
    annotation.accept(plane(annotation, 1))
    order = review_order([annotation])
    assert [item.region.plane_number for item in order] == [3, 2, 0, 4, 1]
    after = [step_through(order, plane(annotation, number), 1) for number in (3, 4, 1)]
    assert [region.plane_number for region in after] == [2, 3, 3]


@pytest.mark.parametrize("background", [-4, -8])
def test_a_sure_empty_plane_has_less_doubt_than_a_clear_object_or_a_near_miss(background):
    def doubt(object_logit):
        logits = np.full((1, 100, 100), background, np.float32)
        logits[:, :30, :30] = object_logit
        return Prediction.from_logits(plane(blank((100, 100))), logits, [1]).doubt.share

    assert doubt(background) == 0 < doubt(4) < 0.1 < doubt(-0.5)


def test_a_refit_takes_a_bounded_set_of_planes_that_shows_every_class():
    annotation = blank((60, 8, 9))
    first_row = np.indices((8, 9))[0] == 0
    stroke(annotation, first_row, 7, 3)
    for number in range(59):
        predict(annotation, np.eye(8, 9), number)
        annotation.accept(plane(annotation, number))
    stroke(annotation, first_row, 1, 59)
    *accepted, edited = TrainingSet([], "auto", {}, [annotation], with_strokes=True).corrections()
    assert len(accepted) == MAX_ACCEPTED + 1
    assert {0, 3, 58} < {reference.region.plane_number for reference in accepted}
    assert edited.known.sum() == edited.labels.sum() == 9


def test_a_small_correction_on_a_large_photo_does_not_change_the_scale():
    annotation = blank((1000, 1200))
    dab = plane(annotation).with_box(Box(30, 30, 70, 70))
    annotation.paint(dab, np.ones(dab.shape, bool), 1)
    strokes = TrainingSet([], "auto", {}, [annotation], with_strokes=True).corrections()
    assert [each.labels.shape for each in cut_large_references(strokes)] == [(1000, 1200)]


def test_a_click_finds_a_small_object_in_a_tiled_scene():
    pixels = np.random.default_rng(0).normal(60, 4, (3000, 4000, 3)).astype(np.uint8)
    truth = np.zeros((3000, 4000), bool)
    pixels[2000:2096, 3000:3128] = scene(0)[0]
    truth[2000:2096, 3000:3128] = scene(0)[1] == 3
    annotation = Annotation("scene", Image.from_array(pixels, -1), tile_shape=(200, 200))
    click = np.argwhere(truth).mean(0)[None]
    region = surroundings(annotation, plane(annotation), click)
    assert iou(outline(region, click, {"device": "cpu"}), truth[region.box.slices]) > 0.9


def test_advice_stars_one_image_of_each_kind_that_has_no_label():
    random = np.random.default_rng(0)
    rows, columns = np.indices((96, 128, 3))[:2]

    def stripes(across):
        pattern = ((columns if across else rows) // 8 % 2) * 150 + 50
        return (pattern + random.normal(0, 5, pattern.shape)).astype(np.uint8)

    images = [scene(seed)[0] for seed in range(8)]
    images += [stripes(across) for across in (True, False) for _ in range(3)]
    session = session_on(images, [(0, scene(0)[1])])
    session.advise()
    first_two = [session.annotation_of(region) for region in session.suggested[:2]]
    kinds = {(session.targets.index(annotation) - 8) // 3 for annotation in first_two}
    assert kinds == {0, 1}
    assert [item.region for item in session.order[:5]] == session.suggested


def test_the_estimate_is_held_out_even_when_the_segmenter_is_reused(monkeypatch):
    # The second reference contradicts the first, so only a training score can be high.
    first, second = scene(0)[1] == 3, scene(1)[1] == 300
    session = session_on([scene(seed)[0] for seed in range(12)], [(0, first), (1, second)])
    with monkeypatch.context() as patch:
        patch.setattr("napari_fewshot.session.prediction_run.MIN_UNITS_FOR_AN_ESTIMATE", 99)
        session.run()
    fitted = session.segmenter.predictor.learned
    session.set_threshold(0.4)
    assert session.segmenter.predictor.learned is fitted
    assert session.estimate.references == 2
    assert session.estimate.iou < 0.1


def test_the_estimate_is_high_for_references_that_agree():
    session = session_on([scene(0)[0], scene(1)[0]], [(0, scene(0)[1]), (1, scene(1)[1])])
    session.advise()
    assert session.estimate.iou > 0.8


def test_a_scene_is_reviewed_and_learned_from_block_by_block():
    image, truth = (np.repeat(np.repeat(array, 4, 0), 4, 1) for array in scene(0))
    session = session_on([np.tile(image, (6, 5, 1))])
    session.options = SMALL | {"tiling": "tiles"}
    session.references = [LabelledImage(Image.from_array(image, -1), truth)]
    session.run()
    (annotation,) = session.targets
    assert iou(shown(annotation), np.tile(truth, (6, 5))) > 0.85
    assert len(session.order) == 9
    session.in_view = block = annotation.unit_at((), 1500, 1500)
    annotation.paint(block, annotation.labels(block) == 300, 5)
    corrected = annotation.labels(block)
    session.references = []
    session.accept()
    assert session.in_view != block
    assert session.segmenter.classes == (3, 5)
    np.testing.assert_array_equal(annotation.labels(block), corrected)
    assert iou(shown(annotation) == 5, np.tile(truth == 300, (6, 5))) > 0.8


@pytest.fixture
def results(tmp_path):
    """A run's results, from reference files."""
    (tmp_path / "in").mkdir()
    for number in range(4):
        Picture.fromarray(scene(number)[0]).save(tmp_path / "in" / f"{number}.png")
    Picture.fromarray(scene(0)[1]).save(tmp_path / "labels.png")
    segmenter = fit([(tmp_path / "in" / "0.png", tmp_path / "labels.png")], **SMALL)
    segmenter = segmenter.adjusted(class_names={3: "disc"})
    segment_files(segmenter, tmp_path / "in", tmp_path / "out")
    return segmenter


def test_a_run_s_results_are_reviewed_and_a_later_run_keeps_the_corrections(results, tmp_path):
    session = Session()
    session.open_project(tmp_path / "out")
    assert (session.options["size"], session.class_names) == (112, {3: "disc"})
    doubts = [item.doubt for item in session.order]
    assert doubts == sorted(doubts, reverse=True)
    _, accepted, edited, other = session.annotations
    stroke(accepted, shown(accepted) == 300, 0)
    stroke(edited, STRIPE, 3)
    session.in_view = plane(accepted)
    session.accept()
    assert states(session.annotations) == ["reference", "accepted", "edited", "predicted"]
    assert session.segmenter.classes == (3, 300)  # The run's own reference still teaches.
    seen = [shown(annotation) for annotation in (accepted, edited, other)]
    assert session.close_project()
    assert session.class_names == {}

    def rerun(segmenter):
        outcomes = segment_files(segmenter, tmp_path / "in", tmp_path / "out")[1:]
        masks = [np.array(Picture.open(outcome.result)) for outcome in outcomes]
        return [outcome.status for outcome in outcomes], list(map(np.array_equal, masks, seen))

    assert rerun(results) == (["kept", "kept", "already done"], [True, True, True])
    stricter = results.adjusted(threshold=0.99)
    assert rerun(stricter) == (["kept", "kept", "written"], [True, True, False])


def test_without_its_references_a_run_s_results_are_not_redone_unasked(results, tmp_path):
    (tmp_path / "labels.png").unlink()
    session = Session()
    session.open_project(tmp_path / "out")
    assert "A reference is left out" in session.project.notices[0]
    session.accept()
    assert session.segmenter is None
    assert states(session.annotations).count("accepted") == 1
    session.run()
    assert session.segmenter is not None
    assert session.close_project()


def test_one_damaged_image_does_not_stop_a_run(tmp_path):
    for number in range(3):
        Picture.fromarray(scene(number)[0]).save(tmp_path / f"{number}.jpg", quality=95)
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:1500])
    session = Session()
    said = []
    session.jobs.said.connect(said.append)
    session.open_project(tmp_path)
    session.options = SMALL
    stroke(session.annotations[0], scene(0)[1] == 3, 1)
    session.accept()
    assert states(session.annotations) == ["accepted", "new", "predicted"]
    assert "Left out 1: 1.jpg" in said[-1]
    assert session.close_project()


def test_a_large_scene_s_later_blocks_are_not_kept_in_memory(monkeypatch):
    monkeypatch.setattr("napari_fewshot.session.prediction_run.MAX_CACHED_BLOCKS", 1)
    image, truth = (np.repeat(np.repeat(array, 4, 0), 4, 1) for array in scene(0))
    strip = np.random.default_rng(0).integers(255, size=(384, 4096, 3), dtype=np.uint8)
    session = session_on([strip])
    session.references = [LabelledImage(Image.from_array(image, -1), truth)]
    computed = [embeddings.computed]
    for _ in range(2):
        session.run()
        computed.append(embeddings.computed)
    first, second = np.diff(computed)
    assert 0 < second < first - 1


def test_a_mask_corrected_elsewhere_while_it_is_open_is_accepted_by_the_next_run(results, tmp_path):
    session = Session()
    session.open_project(tmp_path / "out")
    corrected = np.where(STRIPE, 3, scene(2)[1]).astype(np.uint16)
    Picture.fromarray(corrected).save(tmp_path / "out" / "2.png")
    session.run()
    assert states(session.annotations) == ["reference", "predicted", "accepted", "predicted"]
    assert session.close_project()
    np.testing.assert_array_equal(Picture.open(tmp_path / "out" / "2.png"), corrected)
    assert not list((tmp_path / "out").glob("*elsewhere*"))


def test_a_result_keeps_the_part_that_the_user_labelled():
    image, truth = scene(0)
    # No method would find the single pixels.
    speckled = np.where(np.indices(truth.shape).sum(0) % 31 == 0, 3, truth)
    is_unknown = np.indices(truth.shape)[1] >= 100
    session = session_on([image], [(0, np.ma.array(speckled, mask=is_unknown))])
    session.run()
    np.testing.assert_array_equal(shown(session.annotations[0])[:, :100], speckled[:, :100])


def test_a_sliver_at_a_scene_s_edge_comes_after_blocks_that_are_as_doubtful():
    annotation = blank((2076, 2076))
    predict(annotation, np.ones((2076, 2076)), doubt=0.5, tile_shape=(300, 300))
    areas = [item.region.box.area for item in review_order([annotation])]
    assert areas == [1024 * 1024] * 4 + [28 * 1024] * 4 + [28 * 28]
