"""Keep one `Image` for each image in the viewer, so that its regions stay valid between runs."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from napari import Viewer
from napari.layers import Image as ImageLayer

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.image import Image
from napari_fewshot.gui.layers import full_resolution, image_of


class _Known(NamedTuple):
    """An image, and the layers' arrays that it was made from."""

    image: Image
    arrays: list[LazyArray]


class LayerImages:
    """An image is made anew only when its layers' data, scale or shown axes change."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._known: dict[UUID, _Known] = {}

    def get(self, layers: Sequence[ImageLayer]) -> Image:
        """Return the image of one group of channels."""
        present = _Known(image_of(layers, self._viewer), list(map(full_resolution, layers)))
        known = self._known.get(layers[0].unique_id)
        has_same_arrays = known and list(map(id, known.arrays)) == list(map(id, present.arrays))
        if known and has_same_arrays and known.image.axes == present.image.axes:
            return known.image
        self._known[layers[0].unique_id] = present
        return present.image

    def forget_removed(self) -> None:
        """Let go of the pixels of layers that have left the viewer."""
        present = {layer.unique_id for layer in self._viewer.layers}
        self._known = {key: known for key, known in self._known.items() if key in present}
