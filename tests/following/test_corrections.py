"""Corrections spread through a volume, in the annotation loop."""

import numpy as np
import pytest
from support import QUICK_PROBE, iou, only_planes, organs

from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.features.cache import embeddings
from napari_fewshot.session.session import Session
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.block_array import BlockArray

VOLUME, ORGAN, TWIN = organs(0)
EVERYWHERE = np.ones(VOLUME.shape[1:], bool)


@pytest.fixture
def session():
    session = Session()
    session.options = QUICK_PROBE
    session.targets = [Annotation("scan", Image.from_array(VOLUME))]
    session.add(session.targets[0])
    session.references = [LabelledImage(session.targets[0].image, only_planes(ORGAN, 7))]
    session.run()
    return session


def shown(session):
    return BlockArray(session.targets[0], np.uint8)[:]


def accept(session, number, mask):
    annotation = session.targets[0]
    plane = annotation.image.plane((number,))
    annotation.paint(plane, np.ones(plane.shape, bool), mask.astype(np.uint8))
    annotation.accept(plane)


def test_an_accepted_empty_plane_ends_the_structure_and_its_neighbours_come_first(session):
    assert shown(session)[10].any()
    accept(session, 9, ~EVERYWHERE)
    order = []
    session.about_to_write.connect(lambda _, it: order.append(it.prediction.region.position[0]))
    before = embeddings.computed
    session.run()
    assert not shown(session)[9:].any()
    assert iou(shown(session)[:9], ORGAN[:9]) > 0.85
    assert set(order[:3]) == {7, 8, 10}  # The reference is copied before anything is predicted.
    assert embeddings.computed - before <= 2  # Only the new plane, for the method.


def test_an_accepted_plane_starts_a_new_part_in_both_directions(session):
    accept(session, 16, TWIN[16])
    session.run()
    assert iou(shown(session), ORGAN | TWIN) > 0.8


def test_a_stroke_revives_a_walk_that_had_ended(session):
    annotation = session.targets[0]
    annotation.paint(annotation.image.plane((15,)), TWIN[15], 1)
    annotation.end_stroke()
    session.run()
    assert iou(shown(session)[16:], TWIN[16:]) > 0.7


def test_doubt_points_away_from_the_label_and_not_at_empty_planes(session):
    first = session.order[0].region.position[0]
    assert abs(first - 7) > 1
    assert shown(session)[first].any()


def test_a_reference_still_counts_after_the_axes_are_rolled(session):
    annotation = Annotation("scan", Image.from_array(VOLUME, plane_axes=(0, 2)))
    session.remove(session.targets[0])
    session.targets = [annotation]
    session.add(annotation)
    session.references = [LabelledImage(annotation.image, only_planes(ORGAN, 7))]
    session.run()
    assert iou(shown(session), ORGAN) > 0.85


def test_an_empty_plane_in_the_next_volume_leaves_its_structure(session):
    volume, organ, _ = organs(1, twin_radius=7)
    other = Annotation("next", Image.from_array(volume))
    session.add(other)
    session.targets = [other]
    session.run()
    accept(session, 14, ~EVERYWHERE)
    session.run()
    assert iou(shown(session), organ) > 0.8


def test_a_label_on_a_tip_does_not_cost_the_planes_before_it(session):
    tip = np.zeros_like(EVERYWHERE)
    tip[33:36, 30:33] = True
    accept(session, 12, tip)
    session.run()
    assert iou(shown(session)[10:12], ORGAN[10:12]) > 0.7


def test_a_new_class_names_the_planes_that_were_accepted_without_it(session):
    said = []
    session.jobs.said.connect(said.append)
    accept(session, 19, ~EVERYWHERE)
    accept(session, 16, 2 * TWIN[16])
    session.run()
    assert "Label 2 ends at the planes that you accepted without it: 19." in said[-1]
