"""PNG, JPEG, BMP, WebP and JPEG 2000."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence

from napari_fewshot.images.axes import MIN_SIDE, Planes, check_plane_size
from napari_fewshot.images.labels import undo_ringing
from napari_fewshot.io.image_file import ImageFile
from napari_fewshot.io.writing import save_labels


def read(path: Path, as_labels: bool) -> ImageFile:
    with Image.open(path) as file:
        check_plane_size(file.height, file.width)
        if as_labels and file.format == "JPEG":
            frames = [undo_ringing(np.asarray(ImageOps.exif_transpose(file).convert("L")))]
        elif file.format == "PNG" and file.tile and file.tile[0].args in ("RGB;16B", "RGBA;16B"):
            from imagecodecs import png_decode  # Pillow would keep only the high bytes.

            frames = [png_decode(path.read_bytes())[..., :3]]
        else:  # A JPEG's further frames are previews or depth maps; a PNG's are a series.
            frames = [
                _pixels(each, as_labels)
                for each in (ImageSequence.Iterator(file) if file.format == "PNG" else [file])
            ]
    planes = Planes(
        np.stack(frames) if len(frames) > 1 else frames[0], -1 if frames[0].ndim == 3 else None
    )
    return ImageFile(planes, ".tif" if len(frames) > 1 else ".png", save_labels)


def peek_shape(path: Path) -> tuple[int, ...] | None:
    """From the header alone, where that tells. Decoding a folder of photos takes minutes."""
    with Image.open(path) as file:
        if file.format not in ("JPEG", "MPO") or min(file.size) < MIN_SIDE:
            return None
        check_plane_size(file.height, file.width)
        is_sideways = file.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return file.size if is_sideways else file.size[::-1]


def upright(labels: NDArray[Any], photo: Path) -> NDArray[Any]:
    """Labels that were painted on a photo as it is stored, turned as its EXIF orientation turns it."""
    with Image.open(photo) as file:
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
    (image := Image.fromarray(labels.astype(np.int32))).getexif()[ExifTags.Base.Orientation] = (
        orientation
    )
    return np.asarray(ImageOps.exif_transpose(image), labels.dtype)


def _pixels(frame: Image.Image, as_labels: bool) -> NDArray[Any]:
    image = ImageOps.exif_transpose(frame)
    if as_labels and image.mode in ("LA", "RGBA"):
        return np.asarray(image.convert("RGBA"))
    if image.mode == "LA":
        image = image.convert("L")
    elif not (image.mode == "RGB" or image.mode[0] in "1LIF" or (image.mode == "P" and as_labels)):
        image = image.convert("RGBA").convert("RGB")
    return np.asarray(image)
