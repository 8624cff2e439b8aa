"""Recognise the objects of an earlier measuring, by where they overlap the present ones."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from napari_fewshot.core.arrays import Array, Labels

_MIN_OVERLAP = 0.5
"""As a share of the smaller of two objects."""
_BITS_IN_A_NUMBER = 32


def link_objects(planes: Iterable[tuple[Labels, Labels]]) -> dict[int, int]:
    """Map each present object that continues an earlier one to that object.

    `planes` holds the earlier and the present numbers of each plane. The largest overlaps are
    paired first, and no object is paired twice.
    """
    earlier_sizes: Counter[int] = Counter()
    present_sizes: Counter[int] = Counter()
    overlaps: Counter[int] = Counter()
    for earlier, present in planes:
        earlier_sizes.update(_counts(earlier[earlier > 0]))
        present_sizes.update(_counts(present[present > 0]))
        in_both = (earlier > 0) & (present > 0)
        # One integer for each pair, as those are much faster to count.
        pairs = earlier[in_both].astype(np.int64) << _BITS_IN_A_NUMBER | present[in_both]
        overlaps.update(_counts(pairs))
    links: dict[int, int] = {}
    continued: set[int] = set()
    for pair, overlap in overlaps.most_common():
        old, new = divmod(pair, 2**_BITS_IN_A_NUMBER)
        is_enough = overlap >= _MIN_OVERLAP * min(earlier_sizes[old], present_sizes[new])
        if is_enough and new not in links and old not in continued:
            links[new] = old
            continued.add(old)
    return links


def _counts(values: Array) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
