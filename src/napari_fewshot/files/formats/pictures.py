"""PNG, JPEG and BMP."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.image_file import ImageFile
from napari_fewshot.files.writing import save_labels
from napari_fewshot.images.axes import Planes, check_plane_size


def read(path: Path, as_labels: bool) -> ImageFile:
    with Image.open(path) as file:
        check_plane_size(file.height, file.width)
        if as_labels and file.format == "JPEG":
            frames = [_undo_ringing(np.asarray(ImageOps.exif_transpose(file).convert("L")))]
        elif file.format == "PNG" and file.tile and file.tile[0].args in ("RGB;16B", "RGBA;16B"):
            from imagecodecs import png_decode  # Pillow would keep only the high bytes.

            frames = [png_decode(path.read_bytes())[..., :3]]
        else:  # A JPEG's further frames are previews or depth maps; a PNG's are a series.
            frames = [
                _pixels(each, as_labels) for each in (ImageSequence.Iterator(file) if file.format == "PNG" else [file])
            ]
    planes = Planes(np.stack(frames) if len(frames) > 1 else frames[0], -1 if frames[0].ndim == 3 else None)
    return ImageFile(planes, ".tif" if len(frames) > 1 else ".png", save_labels)


def _pixels(frame: Image.Image, as_labels: bool) -> NDArray[Any]:
    image = ImageOps.exif_transpose(frame)
    if image.mode == "LA":
        image = image.convert("L")
    elif not (image.mode[0] in "1LIF" or (image.mode == "P" and as_labels)):
        image = image.convert("RGBA").convert("RGB")
    return np.asarray(image)


def _undo_ringing(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A black and white mask, without the greys that JPEG leaves along its edges."""
    if 0 < grey.max() < 64:  # Saved as 0 and 1, or as small class numbers.
        if grey.max() > 2:
            raise FewshotError("JPEG changes label values, so it can hold only a black and white mask. Use PNG.")
        return (grey > 0).astype(np.uint8)
    white = grey > 127
    if np.count_nonzero((grey > 64) & (grey < 192)) > np.count_nonzero(white) / 4:
        raise FewshotError("JPEG changes label values, so it can hold only a black and white mask. Use PNG.")
    return white * np.uint8(255)
