"""PNG, JPEG, BMP and WebP."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps, ImageSequence, PngImagePlugin

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import as_labels as checked_labels
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.orientation import Turn
from napari_fewshot.io.colours import jpeg_to_mask, palette
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.world_files import has_world_file
from napari_fewshot.io.writing import SOFTWARE

_SIXTEEN_BIT_COLOUR = ("RGB;16B", "RGBA;16B")
_STEPS_OF_FEW_BITS = {"L;2": 85, "L;4": 17}
"""Pillow spreads the greys of a 2-bit or a 4-bit PNG over 0..255, in these steps."""


def read(path: Path, options: ReadOptions) -> Image:
    """Read a picture, upright and without alpha. As labels, a palette gives its indices."""
    image = _read_pixels(path, options.as_labels)
    if has_world_file(path) and not image.stack_shape:
        from napari_fewshot.io.formats.geotiff import placed_like

        return placed_like(path, image)
    return image


def _read_pixels(path: Path, as_labels: bool) -> Image:
    with PIL.Image.open(path) as file:
        check_plane_size(file.height, file.width)
        if as_labels and file.format == "JPEG":
            frames = [jpeg_to_mask(np.asarray(ImageOps.exif_transpose(file).convert("L")))]
        elif file.format != "PNG":  # A JPEG's further frames are previews or depth maps.
            frames = [_pixels(file, as_labels)]
        elif file.tile and file.tile[0].args in _SIXTEEN_BIT_COLOUR:
            from imagecodecs import png_decode  # Pillow would keep only the high bytes.

            frames = [png_decode(path.read_bytes())[..., :3]]
        elif as_labels and file.tile and file.tile[0].args in _STEPS_OF_FEW_BITS:
            step = _STEPS_OF_FEW_BITS[str(file.tile[0].args)]
            frames = [_pixels(file, as_labels) // step]
        else:
            frames = [_pixels(frame, as_labels) for frame in ImageSequence.Iterator(file)]
    array = np.stack(frames) if len(frames) > 1 else frames[0]
    return Image.from_array(array, -1 if frames[0].ndim == 3 else None)


def peek(path: Path) -> Image | None:
    """Describe a JPEG from its header, with blank pixels. Decoding a whole folder takes minutes."""
    with PIL.Image.open(path) as file:
        if file.format not in ("JPEG", "MPO") or has_world_file(path):
            return None
        check_plane_size(file.height, file.width)
        shape = file.size if _turn_of(file).transposes else file.size[::-1]
        if file.mode == "L":
            return Image.from_array(np.broadcast_to(np.uint8(0), shape))
        return Image.from_array(np.broadcast_to(np.uint8(0), (*shape, 3)), -1)


def mask_suffix(image: Image, _path: Path) -> str:
    """Return the suffix of a picture's mask."""
    return ".tif" if image.stack_shape or image.is_map else ".png"


def write(path: Path, labels: LazyArray, _image: Image | None) -> None:
    """Write a PNG, with a palette so that a photo viewer shows the classes."""
    if any(size > 1 for size in labels.shape[:-2]):
        raise FewshotError(f"A PNG holds one plane, but these labels have shape {labels.shape}.")
    check_plane_size(*labels.shape[-2:])
    plane = np.asarray(labels[:]).reshape(labels.shape[-2:])
    if plane.dtype not in (np.uint8, np.uint16):
        plane = checked_labels(plane)
    if plane.dtype.itemsize > 2:
        raise FewshotError("A PNG cannot hold labels past 65,535.")
    picture = PIL.Image.fromarray(plane)
    if plane.dtype == np.uint8:
        picture.putpalette(palette().tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SOFTWARE)
    picture.save(path, "PNG", pnginfo=text)


def exif_turn(photo: Path) -> Turn:
    """Return the turn that brings a photo from how it is stored to how it is shown."""
    with PIL.Image.open(photo) as file:
        return _turn_of(file)


def _turn_of(file: PIL.Image.Image) -> Turn:
    return Turn.from_exif(file.getexif().get(ExifTags.Base.Orientation, 1))


def _pixels(frame: PIL.Image.Image, as_labels: bool) -> Array:
    picture = ImageOps.exif_transpose(frame)
    is_grey = picture.mode[0] in "1LIF"
    if as_labels and picture.mode in ("LA", "RGBA"):
        picture = picture.convert("RGBA")
    elif picture.mode == "LA":
        picture = picture.convert("L")
    elif not (is_grey or picture.mode == "RGB" or (picture.mode == "P" and as_labels)):
        picture = picture.convert("RGBA").convert("RGB")
    return np.asarray(picture)
