"""What is learned from: a region and its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from napari_fewshot.core.arrays import Labels, LazyArray, Mask, PlaneShape
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.image import Image
from napari_fewshot.core.region import Box, Region


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image with labels on its own grid, as the user brought them."""

    image: Image
    labels: LazyArray
    """Of the image's shape less its channels. Masked pixels are unknown."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    guesses: tuple[Guess, ...] = ()
    """How the labels' file was understood."""
    swapped_value: int | None = None
    """The value that its file has for the background, if that has changed places with 0."""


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
    is_correction: bool = False
    """Whether it comes from the review of a result."""

    @property
    def is_complete(self) -> bool:
        """Whether all of it is labelled."""
        return bool(self.known.all())

    def cropped(self, box: Box) -> "Reference":
        """Return a part of this reference, to be seen whole. `box` counts from its own corner."""
        corner = self.region.box
        region = self.region.with_box(box.shifted(corner.top, corner.left))
        labels = self.labels[box.slices]
        known = self.known[box.slices]
        return replace(self, region=region, labels=labels, known=known, tile_shape=box.shape)
