"""JPEG 2000, with the file's own values. One that has a place on the map is read as a scene."""

from importlib.util import find_spec
from pathlib import Path

import imagecodecs
import PIL.Image

from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.alpha import is_alpha
from napari_fewshot.io.formats import ReadOptions, pictures
from napari_fewshot.io.formats.world_files import has_world_file

_MAP_MARKS = (bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.data")
"""How the boxes of GeoJP2 and of GMLJP2 begin."""
_HEADER_BYTES = 2**20

mask_suffix = pictures.mask_suffix


def read(path: Path, options: ReadOptions) -> Image:
    """Open a picture or a scene. Pillow would shift 15-bit values, and cut colours to 8 bits."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    is_marked = any(mark in header for mark in _MAP_MARKS)
    if is_marked or has_world_file(path) or find_spec("rasterio"):
        from napari_fewshot.io.formats import geotiff

        return geotiff.read(path, options)
    with PIL.Image.open(path) as picture:
        check_plane_size(picture.height, picture.width)
    array = imagecodecs.jpeg2k_decode(path.read_bytes())
    if array.ndim == 3 and array.shape[-1] in (2, 4) and is_alpha(array[..., -1]):
        array = array[..., :-1]
    return Image.from_array(array, -1 if array.ndim == 3 else None)
