import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from strategies import boxes

from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import logits_to_labels, upsample
from napari_fewshot.core.region import BLOCK_SIDE


def shapes(smallest, largest):
    return st.tuples(st.integers(smallest, largest), st.integers(smallest, largest))


@st.composite
def regions(draw):
    side = st.integers(5, 4 * BLOCK_SIDE) | st.sampled_from([BLOCK_SIDE, 2 * BLOCK_SIDE + 1])
    shape = (draw(side), draw(side))
    image = Image.from_array(np.broadcast_to(np.uint8(0), shape))
    return image.plane().with_box(draw(boxes(shape)))


@given(boxes((9, 12)), boxes((9, 12)))
def test_an_intersection_holds_the_pixels_that_both_boxes_do(first, second):
    numbers = np.arange(9 * 12).reshape(9, 12)
    in_both = np.intersect1d(numbers[first.slices], numbers[second.slices])
    shared = first.intersection(second)
    if in_both.size == 0:
        assert shared is None
        return
    assert shared.area == in_both.size
    part = numbers[first.slices][shared.relative_to(first).slices]
    np.testing.assert_array_equal(part.ravel(), in_both)


@given(regions())
def test_blocks_cover_a_region_once_and_lie_on_the_plane_s_grid(region):
    blocks = list(region.blocks())
    assert sum(block.box.intersection(region.box).area for block in blocks) == region.box.area
    assert len(set(blocks)) == len(blocks)
    grid = list(region.plane.blocks())
    assert set(blocks) <= set(grid)
    assert sum(block.box.area for block in grid) == region.plane.box.area
    assert all(max(block.shape) <= BLOCK_SIDE for block in grid)


@given(regions(), shapes(1, 3000))
def test_a_grown_region_holds_the_first_evenly_and_stays_on_its_plane(region, wanted):
    grown = region.grown_to(wanted).box
    plane = region.plane.box
    assert grown.intersection(region.box) == region.box
    assert grown.intersection(plane) == grown
    assert grown.shape == tuple(np.clip(wanted, region.shape, plane.shape))
    above, before, below, after = np.abs(np.subtract(region.box, grown))
    assert abs(above - below) <= 1 or grown.top == 0 or grown.bottom == plane.bottom
    assert abs(before - after) <= 1 or grown.left == 0 or grown.right == plane.right


@given(shapes(1, 30), shapes(1, 90), st.data())
def test_upsampling_a_part_gives_that_part_of_the_whole(grid_shape, shape, data):
    grid = np.random.default_rng(0).normal(size=grid_shape).astype(np.float32)
    part = data.draw(boxes(shape))
    whole = upsample(grid, shape)
    assert whole.shape == shape
    np.testing.assert_allclose(upsample(grid, shape, part), whole[part.slices], atol=1e-4)


def test_a_contested_pixel_goes_to_the_higher_logit():
    logits = np.array([[[-1, 2, 1]], [[-2, 1, 3]]], np.float32)
    assert logits_to_labels(logits, (7, 70_000), (1, 3)).tolist() == [[0, 7, 70_000]]


@given(boxes((9, 12)), shapes(1, 14))
def test_the_pieces_of_a_region_cover_it_once(box, shape):
    region = Image.from_array(np.zeros((9, 12))).plane().with_box(box)
    covered = np.zeros((9, 12), int)
    for piece in region.cut(shape):
        assert np.less_equal(piece.shape, shape).all()
        covered[piece.box.slices] += 1
    assert (covered[box.slices] == 1).all()
    assert covered.sum() == box.area


def test_the_middle_of_a_plane_stays_inside_it():
    plane = Image.from_array(np.zeros((100, 30))).plane()
    assert plane.middle((20, 50)).box == (40, 0, 60, 30)
