"""Tell how the planes of a stack make volumes, and how those follow each other in time."""

from collections.abc import Sequence
from typing import NamedTuple

from napari_fewshot.core.image import Axis
from napari_fewshot.io import units
from napari_fewshot.io.arguments import depth_axis_of

Position = tuple[int, ...]
Steps = tuple[float, float, float]
"""A voxel's depth, height and width, in any one unit."""


class Layout(NamedTuple):
    """What an image's stack axes mean. They are counted as in a plane's position."""

    time_axis: int | None
    depth_axis: int | None
    steps: Steps
    pixel_area: tuple[float, str]
    """With its unit."""
    voxel_volume: tuple[float, str]
    """With its unit."""

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> "Layout":
        """Read the axes of an image's labels. Where a spacing is unknown, voxels are cubes."""
        stack = [axis for axis in axes if axis.name not in "yx"]
        names = [axis.name for axis in stack]
        time_axis = names.index("t") if "t" in names else None
        depth_axis = depth_axis_of(stack)
        depth = None if depth_axis is None else stack[depth_axis].spacing
        height, width = (axis.spacing for axis in axes if axis.name in "yx")
        pixel_size = (height, width) if height and width else None
        steps = (1.0, 1.0, 1.0)
        if height and width:
            steps = ((depth or width) / width, height / width, 1.0)
        volume = units.voxel_volume(depth, pixel_size)
        return cls(time_axis, depth_axis, steps, units.pixel_area(pixel_size), volume)

    def frame_of(self, position: Position) -> int:
        """Return a plane's place in time."""
        return 0 if self.time_axis is None else position[self.time_axis]

    def depth_of(self, position: Position) -> int:
        """Return a plane's place in its volume."""
        return 0 if self.depth_axis is None else position[self.depth_axis]

    def volume_of(self, position: Position) -> Position:
        """Return what the planes of one volume have in common."""
        return _without(position, self.depth_axis)

    def series_of(self, position: Position, *, in_3d: bool) -> Position:
        """Return what the frames of one time series have in common, be they volumes or planes."""
        return _without(position, self.time_axis, self.depth_axis if in_3d else None)


def _without(position: Position, *axes: int | None) -> Position:
    return tuple(index for axis, index in enumerate(position) if axis not in axes)
