"""A scene that comes as one file for each band, as Landsat's and Sentinel's do."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, concatenate
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import MapGeometry
from napari_fewshot.core.image import Image, Source
from napari_fewshot.io.file_array import from_windows
from napari_fewshot.io.formats import ReadOptions

_COLOURS = ("coastal", "blue", "green", "red", "rededge", "nir", "swir", "swir1", "swir2")
"""By wavelength."""
_BAND_NAME = re.compile(
    rf"(?<![a-z0-9])(?:(?:b|band_?)(?P<number>\d{{1,3}})(?P<half>a?)|(?P<colour>{'|'.join(_COLOURS)}))"
    r"(?:_(?P<metres>\d+)m)?(?![a-z0-9])",
    re.IGNORECASE,
)
_SUFFIXES = (".tif", ".tiff", ".gtif", ".jp2")
_MIN_SHARED_AREA = 0.95


class _Band(NamedTuple):
    """What a file's name says. Bands sort by wavelength, and then the finest first."""

    rank: float
    metres: int
    name: str
    file: Path


def find_sets(files: Iterable[Path]) -> list[Source]:
    """Find the single-band scenes that cover the same ground, and are named alike."""
    named_alike: dict[tuple[Path, str, str], list[_Band]] = {}
    for file in files:
        if file.suffix.lower() in _SUFFIXES and (found := _find_band_name(file)):
            key = (file.parent, file.stem[: found.start()], file.stem[found.end() :])
            named_alike.setdefault(key, []).append(_band(file, found))
    sets = []
    for (folder, before, after), bands in named_alike.items():
        finest = {band.rank: band.file for band in sorted(bands, reverse=True)}
        members = tuple(finest[rank] for rank in sorted(finest))
        if len(members) > 1 and _are_one_scene(members):
            name = (before.rstrip("_-. ") + after).strip("_-. ")
            sets.append(Source(members[0], members, folder / name if name else folder.absolute()))
    return sets


def read_set(files: Sequence[Path]) -> Image:
    """Open the bands as one image, on the grid of the finest. Three are taken as a composite."""
    from napari_fewshot.io.formats import geotiff
    from napari_fewshot.io.warping import warped

    if len(files) == 3:  # Red, green and blue show the longest wavelength first.
        files = files[::-1]
    bands = [geotiff.read(file, ReadOptions()) for file in files]
    finest = max(bands, key=lambda band: band.plane().box.area)
    arrays = [
        warped(band, finest, file, smooth=True) for band, file in zip(bands, files, strict=True)
    ]
    dtype = np.result_type(*(array.dtype for array in arrays))

    def read(spans: Sequence[slice]) -> Array:
        rows, columns, channels = spans
        parts = [array[rows, columns] for array in arrays[channels]]
        return concatenate(parts, axis=-1).astype(dtype, copy=False)

    array = from_windows(files[0], (*finest.plane_shape, len(files)), dtype, read)
    assert isinstance(finest.geometry, MapGeometry)
    has_gaps = any(isinstance(it.geometry, MapGeometry) and it.geometry.has_gaps for it in bands)
    names = [_band(file, found).name for file in files if (found := _find_band_name(file))]
    return replace(
        finest,
        levels=(array,),
        geometry=replace(finest.geometry, has_gaps=has_gaps),
        is_rgb=False,
        band_names=tuple(names),
        note=f"The bands {', '.join(names)} make one image. To keep them apart, name the files.",
    )


def _find_band_name(file: Path) -> re.Match[str] | None:
    matches = list(_BAND_NAME.finditer(file.stem))
    return matches[-1] if matches else None


def _band(file: Path, found: re.Match[str]) -> _Band:
    if found["colour"]:
        name = found["colour"].lower()
        rank = float(_COLOURS.index(name))
    else:  # Sentinel-2's B8A lies between B08 and B09.
        name = f"B{int(found['number'])}{found['half'].upper()}"
        rank = int(found["number"]) + (0.5 if found["half"] else 0)
    return _Band(rank, int(found["metres"] or 0), name, file)


def _are_one_scene(files: Sequence[Path]) -> bool:
    """The wells of a plate are named like bands too, but have no place on a map."""
    with suppress(FewshotError, OSError, ImportError):  # Opening them one by one names the fault.
        from napari_fewshot.io.formats.geotiff import open_dataset

        extents = []
        for file in files:
            with open_dataset(file) as dataset:
                if dataset.count != 1 or dataset.transform.is_identity:
                    return False
                left, bottom, right, top = dataset.bounds
                extents.append([left, min(bottom, top), right, max(bottom, top)])
        starts, stops = np.split(np.array(extents), 2, axis=1)
        shared = (stops.min(axis=0) - starts.max(axis=0)).clip(0).prod()
        return bool(shared >= _MIN_SHARED_AREA * (stops - starts).prod(axis=1).max())
    return False
