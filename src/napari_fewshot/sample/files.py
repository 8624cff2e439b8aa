"""The drawn samples as files, laid out as users' own are."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.writing import save_labels
from napari_fewshot.sample.drawn import field_layers, lesion_layers, nuclei_layers

# Pixels of 10 m, from a corner in the open sea, in UTM zone 31 north.
_GEO_TAGS = [
    (33550, "d", 3, (10, 10, 0), True),
    (33922, "d", 6, (0, 0, 0, 5e5, 62e5, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32631), True),
]
_BANDS_FROM_RGB = np.array([[0, 0, 40], [0, 40, 0], [40, 0, 0], [-15, 55, -20], [30, 20, -25]]).T


def write_samples(folder: Path) -> None:
    if folder.exists():
        raise FewshotError(f"{folder} exists already. Choose a new folder.")
    with replacing(folder) as draft:
        (draft / "lesions").mkdir(parents=True)
        photos = _with_mask(lesion_layers(), draft / "lesion-mask.png")
        for number, photo in enumerate(photos, start=1):
            Image.fromarray(photo).save(draft / "lesions" / f"{number}.jpg", quality=95)

        stack = _with_mask(nuclei_layers(), draft / "nuclei-first-mask.png").astype(np.uint16) * 16
        for name, array in {"nuclei.tif": stack, "nuclei-first.tif": stack[0]}.items():
            metadata = {"axes": "TYX"[-array.ndim :], "unit": "um"}
            tifffile.imwrite(
                draft / name, array, imagej=True, resolution=(2.5, 2.5), metadata=metadata
            )

        tiles = (
            (_with_mask(field_layers(), draft / "corner-mask.png") @ _BANDS_FROM_RGB)
            .clip(0)
            .astype(np.uint16)
        )
        scene = np.vstack([np.hstack(list(row)) for row in np.split(tiles, 3)])
        for name, array in {"scene.tif": scene, "corner.tif": tiles[0]}.items():
            tifffile.imwrite(
                draft / name,
                array,
                photometric="minisblack",
                planarconfig="contig",
                extratags=_GEO_TAGS,
            )


def _with_mask(layers: list[Any], mask: Path) -> Any:
    """Save the first plane's labels, and return the images."""
    (images, *_), (labels, *_) = layers
    save_labels(mask, labels[0])
    return images
