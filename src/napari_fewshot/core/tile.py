"""What a method sees: a region's pixels, and for a reference its labels too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_fewshot.core.arrays import Array, Floats, Mask, RGBImage


@dataclass(frozen=True, eq=False)
class Tile:
    """A region's pixels, with every channel, and the picture of them that an encoder gets."""

    pixels: Array
    """(height, width, channels), as stored. A pixel without data has its nearest neighbour's."""
    valid: Mask
    """(height, width): false where the image has no data."""
    rgb: RGBImage

    @cached_property
    def values(self) -> Floats:
        """The pixels as floats, in the image's own units."""
        return self.pixels.astype(np.float32)

    @property
    def is_blank(self) -> bool:
        """Whether the picture is of one colour throughout."""
        # Row by row, so that an ordinary picture is told by its first row.
        return all((row == self.rgb[0, 0]).all() for row in self.rgb)


@dataclass(frozen=True, eq=False)
class LabelledTile:
    """A tile to learn from."""

    tile: Tile
    masks: Mask
    """(classes, height, width): where each class is. False wherever `known` is false."""
    known: Mask
    """(height, width). A method learns nothing from the other pixels."""
