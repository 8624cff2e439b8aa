"""Measure masks that exist already, as arrays or as files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_fewshot.batch.inputs import SUBFOLDER
from napari_fewshot.core.arrays import Labels
from napari_fewshot.core.errors import FewshotError, warn, with_file_name
from napari_fewshot.core.image import Image, Source, shape_mismatch
from napari_fewshot.core.labels import as_labels, classes_in
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.core.progress import report
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import load
from napari_fewshot.io.arguments import (
    ChannelAxis,
    ImageLike,
    LabelsLike,
    PixelSizeLike,
    as_pair,
)
from napari_fewshot.io.reading import is_folder, open_image, open_source, read_labels
from napari_fewshot.objects.measurements import (
    GROUPINGS,
    Grouping,
    LabelledPlane,
    Measurements,
    Row,
    table_of,
)
from napari_fewshot.store.corrections import class_aliases, renumbered
from napari_fewshot.store.layout import plane_file
from napari_fewshot.store.lookup import MaskFinder


def measure(
    image: ImageLike,
    labels: LabelsLike,
    *,
    by: Grouping = "classes",
    channel_axis: ChannelAxis = "auto",
    pixel_size: PixelSizeLike = None,
    class_names: Mapping[int, str] | None = None,
) -> list[Row]:
    """Count objects, and measure their area and mean intensity.

    Parameters
    ----------
    image, labels : arrays or paths
        Labels in a file are brought onto the image as `fit` does. A guess is logged as a warning.
    by : "classes", "objects" or "objects-3d"
        A row for each plane and class, for each object in a plane, or for each object through
        the last stack axis.
    channel_axis : int, None or "auto"
        The axis of channels. "auto" takes a file's own, or the one that the labels lack.
    pixel_size : float or (height, width), optional
        In metres. By default, what the image's file says.
    class_names : mapping of int to str, optional
        A name for each label.

    Returns
    -------
    rows : list of dict

    Examples
    --------
    >>> import numpy as np
    >>> from napari_fewshot import measure
    >>> labels = np.zeros((20, 20), int)
    >>> labels[5:15, 5:15] = 1
    >>> (row,) = measure(labels * 7, labels, pixel_size=0.5e-6)
    >>> row["count"], row["area"], row["unit"], row["mean_intensity"]
    (1, 25.0, 'micrometer²', 7.0)
    """
    pair = as_pair(image, labels, channel_axis, pixel_size, class_names=class_names)
    for guess in pair.guesses:
        warn(f"{labels!s}: {guess.text}.")
    return table_of([_measure(pair, by, class_names or {}, {})])


class MeasuredFiles(NamedTuple):
    """What came of measuring some files."""

    measured: list[Measurements]
    errors: list[str]
    notes: list[str]


def measure_files(
    sources: Sequence[Source],
    folder: Path,
    by: Grouping,
    pixel_size: PixelSizeLike,
    class_names: Mapping[int, str],
) -> MeasuredFiles:
    """Measure each image with its mask in `folder`."""
    finder = MaskFinder(folder, sources)
    holds_images = any(source.path.parent.resolve() == folder.resolve() for source in sources)
    if holds_images and finder.is_empty:
        raise FewshotError(
            f"{folder} holds the images. "
            f"Name the folder of their masks, such as {folder / SUBFOLDER}."
        )
    result = MeasuredFiles([], [], [])
    single_planes = 0
    uses = Counter(source.name.name for source in finder.sources)
    for done, source in enumerate(finder.sources):
        report("Files", done, len(finder.sources))
        name = source.name.name if uses[source.name.name] == 1 else str(source.name)
        try:
            mask = finder.find(source)
            pair = _read_pair(source, mask, finder.classes, pixel_size)
            result.measured.append(_measure(pair, by, class_names, {"image": name}))
        except FewshotError as error:
            result.errors.append(with_file_name(source.name, error))
        else:
            result.notes.extend(f"{mask.name}: {guess.text}." for guess in pair.guesses)
            single_planes += 1 if pair.image.plane_count == 1 else 0
    if by == "objects-3d" and single_planes:
        result.notes.append(
            f"{single_planes} of the images are single planes, whose objects are not joined in 3D."
        )
    return result


def _read_pair(
    source: Source, mask: Path, classes: Sequence[int], pixel_size: PixelSizeLike
) -> LabelledImage:
    """Read an image and its mask, whose editor may have saved the classes as white or in colour."""
    image = open_source(source)
    if is_folder(mask):
        return as_pair(image, _read_planes(image, mask), "auto", pixel_size)
    pair = as_pair(image, mask, "auto", pixel_size, is_literal=bool(classes))
    if not classes:
        return pair
    check_plane_size(*pair.image.plane_shape)
    labels = as_labels(load(pair.labels, (slice(None),)))
    if labels.max() in classes:
        return pair
    is_colour = open_image(mask, as_labels=True).channels > 1
    aliases = class_aliases(classes_in([labels]), classes, is_colour)
    return replace(pair, labels=renumbered(labels, aliases))


def _read_planes(image: Image, folder: Path) -> Labels:
    """Read a project's masks of a stack. A plane that has no file has no labels yet."""
    labels = np.zeros(image.shape, np.uint16)
    for number, plane in enumerate(image.planes()):
        if (file := plane_file(folder, number)).exists():
            values = as_labels(read_labels(file))
            if values.shape != plane.shape:
                raise shape_mismatch(plane.shape, values.shape)
            labels[plane.index] = values
    return labels


def _measure(
    pair: LabelledImage, by: Grouping, class_names: Mapping[int, str], columns: Row
) -> Measurements:
    image = pair.image
    labels = pair.labels
    if by not in GROUPINGS:
        raise FewshotError(f"Cannot measure by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    image.check_fits(labels)
    check_plane_size(*image.plane_shape)
    planes = (
        LabelledPlane(plane, as_labels(load(labels, plane.index)), columns | {"plane": number})
        for number, plane in enumerate(image.planes())
    )
    return Measurements(image, planes, by, {**pair.class_names, **class_names})
