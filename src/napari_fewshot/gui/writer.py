"""Save a labels layer with its image's geometry, or as polygons."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_fewshot.core.arrays import LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.orientation import Turn
from napari_fewshot.gui.layer_files import IS_AS_STORED, SOURCE, open_again, stored_turn
from napari_fewshot.gui.layers import CLASS_NAMES, with_spacing
from napari_fewshot.gui.notifications import as_text, show_warning
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.formats import named_suffix
from napari_fewshot.io.formats.volumes import affine_of
from napari_fewshot.io.polygons import draft_polygons
from napari_fewshot.io.writing import write_labels
from napari_fewshot.store.block_array import BlockArray


def write_like_image(name: str, data: LazyArray, attributes: Mapping[str, Any]) -> list[str]:
    """Write labels whole or not at all, and return the file's name."""
    path = Path(name)
    if not path.suffix:
        path = path.with_suffix(".tif")
    try:
        _write(path, data[0] if attributes.get("multiscale") else data, attributes)
    except FewshotError as error:
        raise OSError(as_text(str(error))) from error  # napari would swallow a ValueError.
    return [str(path)]


def _write(path: Path, labels: LazyArray, attributes: Mapping[str, Any]) -> None:
    metadata = attributes["metadata"]
    source = Path(metadata[SOURCE]) if metadata.get(SOURCE) else None
    if source and source.exists() and path.exists() and path.samefile(source):
        raise FewshotError(f"{path} is the image itself. Choose another name.")
    if path.is_dir() and not _holds_labels(path):
        raise FewshotError(f"{path} is a folder, and holds no labels. Choose another name.")
    if source and metadata.get(IS_AS_STORED) and (turn := stored_turn(source)) != Turn():
        labels = turn.apply(np.asarray(labels), (-2, -1))
    labels = _in_smallest_type(labels)
    image = _source_image(metadata, labels) or _layer_as_image(labels, attributes)
    if path.suffix.lower() == ".geojson":
        with replacing(path) as draft:
            draft_polygons(draft, labels, image, metadata.get(CLASS_NAMES, {}))
    else:
        write_labels(path, labels, image)
        if image and (suited := _formats_with_a_place(image)) and named_suffix(path) not in suited:
            show_warning(
                f"{path.name} cannot hold its image's place. Save as {suited[0]} for that."
            )


def _formats_with_a_place(image: Image) -> tuple[str, ...]:
    if affine_of(image) is not None:
        return (".nii.gz", ".nii", ".nrrd")
    return (".tif", ".tiff") if image.is_map else ()


def _holds_labels(folder: Path) -> bool:
    """Tell an earlier result in Zarr, or an empty folder, from an image or anything else."""
    files = (folder / ".zattrs", folder / "zarr.json")
    is_result = any(file.is_file() and b"image-label" in file.read_bytes() for file in files)
    return is_result or not any(folder.iterdir())


def _in_smallest_type(labels: LazyArray) -> LazyArray:
    if isinstance(labels, BlockArray):
        return BlockArray(labels.source.snapshot(), label_dtype([labels.source.highest]))
    if isinstance(labels, np.ndarray) and labels.min() >= 0:
        return labels.astype(label_dtype([int(labels.max())]), copy=False)
    return labels


def _source_image(metadata: Mapping[str, Any], labels: LazyArray) -> Image | None:
    """Open the labels' image. They must be saved even if it has gone."""
    try:
        image = open_again(metadata)
    except FewshotError as error:
        show_warning(f"The labels are saved without their image's geometry. {error}")
        return None
    return image if image and image.shape == tuple(labels.shape) else None


def _layer_as_image(labels: LazyArray, attributes: Mapping[str, Any]) -> Image | None:
    """Describe labels that have no file by their layer's own scale."""
    with suppress(FewshotError):  # They may be too small to be an image.
        image = Image.from_array(labels)
        return replace(
            image, axes=with_spacing(image.axes, attributes["scale"], attributes["units"])
        )
    return None
