"""Hypothesis strategies that several tests share."""

from hypothesis import strategies as st

from napari_fewshot.core.region import Box


@st.composite
def boxes(draw, shape):
    top = draw(st.integers(0, shape[0] - 1))
    left = draw(st.integers(0, shape[1] - 1))
    bottom = draw(st.integers(top + 1, shape[0]))
    right = draw(st.integers(left + 1, shape[1]))
    return Box(top, left, bottom, right)
