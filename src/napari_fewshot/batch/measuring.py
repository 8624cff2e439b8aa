"""Measure masks that exist already, as arrays or as files."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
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
from napari_fewshot.core.region import Region, load
from napari_fewshot.io.arguments import (
    ChannelAxis,
    ImageLike,
    LabelsLike,
    PixelSizeLike,
    as_pair,
)
from napari_fewshot.io.reading import is_folder, open_image, open_source, read_labels
from napari_fewshot.io.units import VOXELS
from napari_fewshot.objects.frames import LabelledPlane, Row
from napari_fewshot.objects.measurements import GROUPINGS, IN_3D, Grouping, Measurements, table_of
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
    stack_axes: str | None = None,
    reference_planes: Collection[int] = (),
    keep_specks: bool = False,
) -> list[Row]:
    """Count objects, and measure their area, volume and mean intensity.

    Parameters
    ----------
    image, labels : arrays or paths
        Labels in a file are brought onto the image as `fit` does. A guess is logged as a warning.
    by : "classes", "objects", "objects-3d" or "volumes"
        A row for each plane and class, for each object in a plane, for each object in a volume,
        or for each volume and class. In a time series, objects keep their number.
    channel_axis : int, None or "auto"
        The axis of channels. "auto" takes a file's own, or the one that the labels lack.
    pixel_size : float, (height, width) or (plane spacing, height, width), optional
        In metres. By default, what the image's file says.
    class_names : mapping of int to str, optional
        A name for each label.
    stack_axes : "z", "t", "tz" or "zt", optional
        What the axes before the rows and columns are: depth or time. By default, what the
        image's file says, or else the last is depth.
    reference_planes : collection of int, optional
        The planes that were labelled by hand, counted as in the column `plane`. Objects in 3D are
        split and joined by the size and shape of those in them. By default, by the labels' own.
    keep_specks : bool
        In 3D, also count the ragged pieces that are far smaller than a typical object.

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

    Ten such planes, 5 mm apart and with pixels of 2 mm:

    >>> stack = np.stack([labels] * 10)
    >>> (row,) = measure(stack, stack, by="volumes", pixel_size=(5e-3, 2e-3, 2e-3))
    >>> round(row["volume"], 1), row["volume_unit"]
    (20.0, 'mL')
    """
    pair = as_pair(image, labels, channel_axis, pixel_size, stack_axes, class_names=class_names)
    for guess in pair.guesses:
        warn(f"{labels!s}: {guess.text}.")
    options = StackOptions(stack_axes, reference_planes, keep_specks)
    measured = _measure(pair, by, class_names or {}, {}, options)
    if note := _note_on_specks([measured]):
        warn(f"{note} To list them, pass keep_specks=True.")
    return table_of([measured])


class StackOptions(NamedTuple):
    """How to read a stack and find its objects. See `measure`."""

    stack_axes: str | None = None
    reference_planes: Collection[int] = ()
    keep_specks: bool = False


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
    options: StackOptions | None = None,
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
    options = options or StackOptions()
    uses = Counter(source.name.name for source in finder.sources)
    for done, source in enumerate(finder.sources):
        report("Files", done, len(finder.sources))
        name = source.name.name if uses[source.name.name] == 1 else str(source.name)
        try:
            mask = finder.find(source)
            pair = _read_pair(source, mask, finder.classes, pixel_size, options.stack_axes)
            result.measured.append(_measure(pair, by, class_names, {"image": name}, options))
        except FewshotError as error:
            result.errors.append(with_file_name(source.name, error))
        else:
            result.notes.extend(f"{mask.name}: {guess.text}." for guess in pair.guesses)
    if by in IN_3D:
        result.notes.extend(_notes_on_volumes(result.measured))
    if note := _note_on_specks(result.measured):
        result.notes.append(f"{note} To list them, add --keep-specks.")
    return result


def _notes_on_volumes(measured: Sequence[Measurements]) -> list[str]:
    """Say which images have no volume, or none in a real unit."""
    notes = []
    volumes = [each for each in measured if each.has_volumes]
    if flat := len(measured) - len(volumes):
        notes.append(
            f"{flat} of the images are single planes or time series of them, "
            "whose objects are not joined in 3D."
        )
    if unscaled := sum(each.layout.voxel_volume[1] == VOXELS for each in volumes):
        notes.append(
            f"{unscaled} of the images do not give their spacing, so their volumes are in voxels. "
            "Give it with --pixel-size Z,Y,X."
        )
    return notes


def _note_on_specks(measured: Sequence[Measurements]) -> str | None:
    """Say how many specks a table of objects leaves out. One of volumes has a column for them."""
    specks = sum(each.specks for each in measured if each.by == "objects-3d")
    return f"Specks that are too small to count as objects: {specks:,}." if specks else None


def _read_pair(
    source: Source,
    mask: Path,
    classes: Sequence[int],
    pixel_size: PixelSizeLike,
    stack_axes: str | None,
) -> LabelledImage:
    """Read an image and its mask, whose editor may have saved the classes as white or in colour."""
    image = open_source(source)
    if is_folder(mask):
        return as_pair(image, _read_planes(image, mask), "auto", pixel_size, stack_axes)
    pair = as_pair(image, mask, "auto", pixel_size, stack_axes, is_literal=bool(classes))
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
    pair: LabelledImage,
    by: Grouping,
    class_names: Mapping[int, str],
    columns: Row,
    options: StackOptions,
) -> Measurements:
    image = pair.image
    labels = pair.labels
    if by not in GROUPINGS:
        raise FewshotError(f"Cannot measure by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    image.check_fits(labels)
    check_plane_size(*image.plane_shape)
    references = set(options.reference_planes)
    if unknown := references.difference(range(image.plane_count)):
        raise FewshotError(
            f"There is no reference plane {unknown.pop()}: "
            f"this image's planes are 0 to {image.plane_count - 1}."
        )

    def read(plane: Region) -> Labels:
        return as_labels(load(labels, plane.index))

    planes = [
        LabelledPlane(
            plane, partial(read, plane), columns | {"plane": number}, number in references
        )
        for number, plane in enumerate(image.planes())
    ]
    names = {**pair.class_names, **class_names}
    return Measurements(image, planes, by, names, keep_specks=options.keep_specks)
