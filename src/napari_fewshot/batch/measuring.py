"""Measure masks that exist already, as arrays or as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_fewshot.arguments import ChannelAxis, PixelSize, as_pair
from napari_fewshot.batch.inputs import SUBFOLDER, result_stems
from napari_fewshot.core.errors import FewshotError, about
from napari_fewshot.core.progress import report
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.examples import whole_numbers
from napari_fewshot.images.measurements import (
    GROUPINGS,
    Grouping,
    LabelledPlane,
    Measurements,
    Row,
    table_of,
)
from napari_fewshot.io.reading import list_images, stem_of


def measure(
    image: Any,
    labels: Any,
    *,
    by: Grouping = "classes",
    channel_axis: ChannelAxis = "auto",
    pixel_size: PixelSize = None,
    class_names: Mapping[int, str] | None = None,
) -> list[Row]:
    """Count, area and mean intensity.

    Parameters
    ----------
    image, labels : arrays or files
    by : "classes", "objects" or "objects-3d"
        A row for each plane and class, for each object in a plane, or for each object through the last stack axis.
    pixel_size : float or (height, width), optional
        In metres. By default, what the image's file says.

    Returns
    -------
    rows : list of dict
    """
    return table_of(
        [_measure(*as_pair(image, labels, channel_axis, pixel_size), by, {})], class_names or {}
    )


def measure_files(
    files: Sequence[Path], folder: Path, by: Grouping, pixel_size: PixelSize
) -> tuple[list[Measurements], list[str]]:
    """Each file's mask is in `folder`, named as a run or a project names it. Also returns why any file failed."""
    if any(file.parent.resolve() == folder.resolve() for file in files):
        raise FewshotError(
            f"{folder} holds the images. Name the folder of their masks, such as {folder / SUBFOLDER}."
        )
    measured, errors = [], []
    masks: dict[str, list[Path]] = {}
    for mask in list_images(folder):
        masks.setdefault(stem_of(mask), []).append(mask)
    for done, (file, stem) in enumerate(result_stems(files).items()):
        report("Files", done, len(files))
        try:
            if len(found := masks.get(file.name) or masks.get(stem, [])) != 1:
                raise FewshotError(f"{folder} has {len(found) or 'no'} masks named {stem}.")
            measured.append(
                _measure(*as_pair(file, found[0], "auto", pixel_size), by, {"image": file.name})
            )
        except FewshotError as error:
            errors.append(about(file, error))
    return measured, errors


def _measure(image: Planes, labels: Any, by: Grouping, columns: Row) -> Measurements:
    if by not in GROUPINGS:
        raise FewshotError(f"Cannot measure by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    image.check_fits(labels)
    planes = (
        LabelledPlane(
            index,
            whole_numbers(np.ma.filled(np.asanyarray(labels[index]), 0)),
            columns | {"plane": number},
        )
        for number, index in enumerate(image.indices())
    )
    return Measurements(image, planes, by)
