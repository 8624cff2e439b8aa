"""Join the pieces of an object that one plane without it has cut apart."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from napari_fewshot.objects.bodies import Body, union

_MIN_CUT_FACE = 0.7
"""As a share of a piece's largest section. An object that really ends tapers to less."""


def join_bodies(
    bodies: Sequence[Body], max_piece: float, reference_planes: Collection[int]
) -> list[Body]:
    """Join bodies of one class across a gap of one plane, where the smaller looks cut off.

    It may have up to `max_piece` voxels. A gap in a reference plane is meant, and stays.
    """
    from scipy.cluster.hierarchy import DisjointSet

    ending = defaultdict(list)
    for index, body in enumerate(bodies):
        ending[body.stop].append(index)
    groups = DisjointSet(range(len(bodies)))
    for index, body in enumerate(bodies):
        gap = body.start - 1
        if gap in reference_planes:
            continue
        for other in ending[gap]:
            is_piece = min(body.voxels, bodies[other].voxels) <= max_piece
            if is_piece and _is_cut(bodies[other], body):
                groups.merge(index, other)
    return [union([bodies[index] for index in group]) for group in groups.subsets()]


def _is_cut(before: Body, after: Body) -> bool:
    shared = before.box.intersection(after.box)
    if shared is None:
        return False
    last = before.mask(-1)[shared.relative_to(before.box).slices]
    first = after.mask(0)[shared.relative_to(after.box).slices]
    smaller = min(before, after, key=lambda body: body.voxels)
    return bool(np.count_nonzero(last & first) >= _MIN_CUT_FACE * smaller.max_area)
