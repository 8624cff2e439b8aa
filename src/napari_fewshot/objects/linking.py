"""Follow objects from one plane to the next."""

import numpy as np

from napari_fewshot.core.arrays import Labels

_MIN_OVERLAP = 0.5
"""As a share of the smaller of two objects."""


def link_objects(previous: Labels, current: Labels) -> dict[int, int]:
    """Map each object of `current` that continues one of `previous` to that object.

    The largest overlaps are paired first, and no object is paired twice.
    """
    in_both = (previous > 0) & (current > 0)
    if not in_both.any():
        return {}
    from skimage.metrics import contingency_table

    previous_numbers, previous_areas = np.unique(previous[previous > 0], return_counts=True)
    current_areas = np.bincount(current[current > 0])
    # Numbers grow through a stack, so the table has a row only for each that is in this plane.
    rows = np.searchsorted(previous_numbers, previous[in_both])
    table = contingency_table(rows, current[in_both]).tocoo()
    smaller_areas = np.minimum(previous_areas[table.row], current_areas[table.col])
    is_enough = table.data >= _MIN_OVERLAP * smaller_areas
    candidates = zip(
        table.data[is_enough].tolist(),
        previous_numbers[table.row[is_enough]].tolist(),
        table.col[is_enough].tolist(),
        strict=True,
    )
    links: dict[int, int] = {}
    continued: set[int] = set()
    for _, previous_number, number in sorted(candidates, reverse=True):
        if number not in links and previous_number not in continued:
            links[number] = previous_number
            continued.add(previous_number)
    return links
