"""Write the drawn samples as files, laid out as users' own are."""

from pathlib import Path

import numpy as np
import PIL.Image
import tifffile

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.writing import draft_labels
from napari_fewshot.sample import LayerData
from napari_fewshot.sample.drawn import field_layers, lesion_layers, nuclei_layers
from napari_fewshot.sample.scan import SPACING_IN_MM, scan_layers

_JPEG_QUALITY = 95
_GAIN_TO_12_BITS = 16
_PIXELS_PER_MICROMETRE = 2.5
_SCENE_ROWS_OF_TILES = 3
_BANDS_FROM_RGB = np.array([[0, 0, 40], [0, 40, 0], [40, 0, 0], [-15, 55, -20], [30, 20, -25]]).T
"""Blue, green and red, and two bands that stand for infrared."""
_GEO_TAGS = [
    (33550, "d", 3, (10, 10, 0), True),  # Pixels of 10 m,
    (33922, "d", 6, (0, 0, 0, 5e5, 62e5, 0), True),  # from a corner in the open sea,
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32631), True),  # in UTM zone 31N.
]


def write_samples(folder: Path) -> None:
    """Write photos, a time series, a scan and a scene to a new folder, each with one mask."""
    if folder.exists():
        raise FewshotError(f"{folder} exists already. Choose a new folder.")
    with replacing(folder) as draft:
        draft.mkdir()
        _write_lesions(draft)
        _write_nuclei(draft)
        _write_scan(draft)
        _write_scene(draft)


def _write_lesions(folder: Path) -> None:
    photos, mask = _images_and_first_mask(lesion_layers())
    draft_labels(folder / "lesion-mask.png", mask)
    (folder / "lesions").mkdir()
    for number, photo in enumerate(photos, start=1):
        path = folder / "lesions" / f"{number}.jpg"
        PIL.Image.fromarray(photo).save(path, quality=_JPEG_QUALITY)


def _write_nuclei(folder: Path) -> None:
    planes, mask = _images_and_first_mask(nuclei_layers())
    draft_labels(folder / "nuclei-first-mask.png", mask)
    stack = planes.astype(np.uint16) * _GAIN_TO_12_BITS
    for name, array, axes in [("nuclei.tif", stack, "TYX"), ("nuclei-first.tif", stack[0], "YX")]:
        tifffile.imwrite(
            folder / name,
            array,
            imagej=True,
            resolution=(_PIXELS_PER_MICROMETRE, _PIXELS_PER_MICROMETRE),
            metadata={"axes": axes, "unit": "um"},
        )


def _write_scan(folder: Path) -> None:
    depth, height, width = SPACING_IN_MM
    for name, (array, _, _) in zip(["scan.tif", "scan-mask.tif"], scan_layers(), strict=True):
        tifffile.imwrite(
            folder / name,
            array,
            imagej=True,
            resolution=(1 / width, 1 / height),
            metadata={"axes": "ZYX", "unit": "mm", "spacing": depth},
        )


def _write_scene(folder: Path) -> None:
    views, mask = _images_and_first_mask(field_layers())
    draft_labels(folder / "corner-mask.png", mask)
    tiles = (views @ _BANDS_FROM_RGB).clip(0).astype(np.uint16)
    rows = [np.hstack(list(row)) for row in np.split(tiles, _SCENE_ROWS_OF_TILES)]
    for name, array in [("scene.tif", np.vstack(rows)), ("corner.tif", tiles[0])]:
        tifffile.imwrite(
            folder / name,
            array,
            photometric="minisblack",
            planarconfig="contig",
            extratags=_GEO_TAGS,
        )


def _images_and_first_mask(layers: list[LayerData]) -> tuple[Array, Array]:
    images, labels = (data for data, _, _ in layers)
    return images, labels[0]
