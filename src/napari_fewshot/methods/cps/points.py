"""Turn matched patches into a sparse prompt for SAM (sections 4.1 and 4.2)."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, QhullError

Points = NDArray[np.float64]
"""(points, 2): rows and columns in SAM's input square."""

_TRIANGLE_CORNERS = 3


def patch_centres(patches: NDArray[np.int64], grid: int, side: int) -> Points:
    """Return the centres of patches that are numbered row by row (Eq. 3)."""
    rows, columns = np.divmod(patches, grid)
    centres: Points = (np.stack([rows, columns], axis=1) + 0.5) * side / grid
    return centres


def prune_boundary(points: Points) -> Points:
    """Drop the convex hull's vertices (Eq. 6), unless there is no hull or nothing would be left."""
    if len(points) <= _TRIANGLE_CORNERS:
        return points
    try:
        vertices = ConvexHull(points).vertices
    except QhullError:  # The points are collinear.
        return points
    if len(vertices) == len(points):
        return points
    return np.delete(points, vertices, axis=0)


def sparsify(points: Points, density: int, side: int) -> Points:
    """Keep one point in each cell of a density x density grid (Eqs. 7 to 12).

    It is the one nearest to the centroid of all the points.
    """
    if len(points) == 0:
        return points
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    nearest_first = points[np.argsort(distances, kind="stable")]
    cells = nearest_first * density // side
    _, first_in_cell = np.unique(cells, axis=0, return_index=True)
    return nearest_first[first_in_cell]
