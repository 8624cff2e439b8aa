"""The sizes past which input is refused."""

from napari_fewshot.core.errors import FewshotError

MAX_CLASSES = 32
MIN_SIDE = 5
MAX_PLANE_PIXELS = 120_000_000
"""The most that is read at once. A larger plane can only be tiled."""
MAX_TILED_PIXELS = 10_000_000_000


def check_plane_size(height: int, width: int, limit: int = MAX_PLANE_PIXELS) -> None:
    """Raise if a plane has more pixels than `limit`."""
    if height * width <= limit:
        return
    problem = f"A plane of {height} x {width} is past the limit of {limit // 10**6:,} megapixels"
    if limit < MAX_TILED_PIXELS:
        problem += ", unless it is tiled, in a format that is read in windows"
    raise FewshotError(f"{problem}.")
