"""What is learned from: a region and its labels."""

from dataclasses import dataclass

from napari_fewshot.core.arrays import Labels, Mask, PlaneShape
from napari_fewshot.core.region import Box, Region


@dataclass(frozen=True, eq=False)
class Reference:
    """A region with its labels, be they a full mask, a labelled part or a few strokes."""

    region: Region
    labels: Labels
    """(height, width): 0 for background, and wherever `known` is false."""
    known: Mask
    """(height, width): the pixels that are labelled, as a class or as background."""
    tile_shape: PlaneShape | None = None
    """The tiles to see it in, or its own shape to see it whole. With None, its labels decide."""

    def cropped(self, box: Box) -> "Reference":
        """Return a part of this reference, to be seen whole. `box` counts from its own corner."""
        corner = self.region.box
        region = self.region.with_box(box.shifted(corner.top, corner.left))
        return Reference(region, self.labels[box.slices], self.known[box.slices], box.shape)
