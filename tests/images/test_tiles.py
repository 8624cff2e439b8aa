import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_fewshot.images.tiles import blend, spans


@given(
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    st.tuples(st.integers(8, 40), st.integers(8, 40)),
    st.data(),
)
def test_blending_gives_back_any_rows_of_what_the_tiles_show(shape, tile, data):
    values = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    top = data.draw(st.integers(0, shape[0] - 1))
    rows = range(top, data.draw(st.integers(top + 1, shape[0])))
    strips = list(
        blend(shape, tile, rows, lambda boxes: (values[:, down, across] for down, across in boxes))
    )
    assert strips[0][0] == top
    np.testing.assert_allclose(
        np.concatenate([each for _, each in strips], 1), values[:, rows], atol=1e-5
    )


def test_tiles_that_disagree_leave_no_step():
    assert len(spans(700, 400)) == 2
    ((_, strip),) = blend(
        (9, 700),
        (9, 400),
        range(9),
        lambda _: (np.full((1, 9, 400), n, np.float32) for n in (0, 1)),
    )
    assert np.abs(np.diff(strip[0, 0])).max() < 0.03
