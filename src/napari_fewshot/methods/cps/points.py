"""From matched patches to a sparse prompt (sections 4.1 and 4.2). Points are (row, column) in a square."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, QhullError

Points = NDArray[np.float64]


def patch_centres(patches: NDArray[np.int64], grid: int, side: int) -> Points:
    """Eq. 3: the centres, in SAM's input, of patches numbered row by row."""
    centres: Points = (np.stack(np.divmod(patches, grid), axis=1) + 0.5) * side / grid
    return centres


def prune_boundary(points: Points) -> Points:
    """Eq. 6: drop the convex hull's vertices, unless there is no hull or nothing would be left."""
    if len(points) <= 3:
        return points
    try:
        vertices = ConvexHull(points).vertices
    except QhullError:  # Collinear.
        return points
    return points if len(vertices) == len(points) else np.delete(points, vertices, axis=0)


def sparsify(points: Points, density: int, side: int) -> Points:
    """Eqs. 7 to 12: in each cell of a density x density grid, keep the point nearest the centroid."""
    if len(points) == 0:
        return points
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    nearest_first = points[np.argsort(distances, kind="stable")]
    _, first_in_cell = np.unique(nearest_first * density // side, axis=0, return_index=True)
    return nearest_first[first_in_cell]
