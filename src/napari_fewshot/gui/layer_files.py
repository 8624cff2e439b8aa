"""What a layer remembers of the file that it came from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_fewshot.core.geometry import Geometry
from napari_fewshot.core.image import Axis, Image, Source
from napari_fewshot.core.orientation import Turn
from napari_fewshot.io.deferred import ImageHeader
from napari_fewshot.io.formats.pictures import exif_turn
from napari_fewshot.io.reading import open_source, peek_image

# Keys of a layer's metadata.
SOURCE = "napari-fewshot source"
"""The path of the image that it shows or labels."""
FILE = "napari-fewshot file"
"""A `LayerFile`, if our reader opened that image."""
IS_AS_STORED = "napari-fewshot as stored"
"""Whether napari's own reader opened that file. It leaves a phone's photo on its side."""


@dataclass(frozen=True, eq=False)
class LayerFile:
    """An opened image without its pixels."""

    source: Source
    header: ImageHeader
    geometry: Geometry | None

    def blank(self) -> Image:
        """Return an image of the same shape in the same place."""
        header = self.header
        return Image(
            tuple(np.broadcast_to(np.uint8(0), shape) for shape in header.shapes),
            header.axes,
            header.is_rgb,
            self.geometry,
            directions=header.directions,
        )


def metadata_for(image: Image) -> dict[str, object]:
    """Return what a layer should remember of an image."""
    if image.source is None:
        return {}
    file = LayerFile(image.source, ImageHeader.of(image), image.geometry)
    return {SOURCE: str(image.source.path), FILE: file}


def source_of(layer: Layer) -> Path | None:
    """Return the file that a layer's image came from, if it is known."""
    name = layer.metadata.get(SOURCE) or layer.source.path
    return Path(name) if name else None


def file_of(layer: Layer) -> LayerFile | None:
    """Return what our reader noted, unless the layer has been given data of another shape."""
    file: LayerFile | None = layer.metadata.get(FILE)
    shape = tuple(layer.level_shapes[0]) if hasattr(layer, "level_shapes") else None
    return file if file and file.blank().shape == shape else None


def is_as_stored(layer: Layer) -> bool:
    """Tell whether napari's own reader opened a layer, which ignores a file's orientation."""
    return bool(layer.source.reader_plugin == "napari" and layer.source.path)


def stored_turn(path: Path) -> Turn:
    """Return the turn from how a photo or a TIFF is stored to how it is meant to be shown."""
    with suppress(OSError, ValueError):
        return exif_turn(path)
    return Turn()


def open_again(metadata: Mapping[str, Any]) -> Image | None:
    """Open the image that a layer's metadata names, for its geometry and its gaps."""
    file: LayerFile | None = metadata.get(FILE)
    if file and file.source.set_name:
        return open_source(file.source)
    return peek_image(Path(metadata[SOURCE])) if metadata.get(SOURCE) else None


def with_file(image: Image, file: LayerFile | None) -> Image:
    """Give an image of layers its file's axes and directions, and its word on colours."""
    if file is None:
        return image
    is_rgb = image.is_rgb or (file.header.is_rgb and image.channels == 3)
    names = file.header.band_names if image.channels == len(file.header.band_names) else ()
    # A layer's units cannot tell time from depth where the file states no step.
    axes = list(image.axes)
    for index, own in enumerate(file.blank().label_axes):
        if axes[index].name == "q" and own.name in "tz":
            axes[index] = Axis(own.name)
    directions = file.header.directions
    return replace(image, axes=tuple(axes), directions=directions, is_rgb=is_rgb, band_names=names)
