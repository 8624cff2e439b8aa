"""Measure masks that exist already, as arrays or as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_fewshot.batch.inputs import SUBFOLDER
from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError, with_file_name
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.labels import as_labels, classes_in
from napari_fewshot.core.progress import report
from napari_fewshot.core.region import load
from napari_fewshot.io.arguments import (
    ChannelAxis,
    ImageLike,
    LabelsLike,
    PixelSizeLike,
    as_pair,
)
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.objects.measurements import (
    GROUPINGS,
    Grouping,
    LabelledPlane,
    Measurements,
    Row,
    table_of,
)
from napari_fewshot.store.corrections import class_aliases, renumbered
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
    by : "classes", "objects" or "objects-3d"
        A row for each plane and class, for each object in a plane, or for each object through
        the last stack axis.
    channel_axis : int, None or "auto"
        An array's axis of channels. "auto" takes the axis that the image has and its labels lack.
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
    pair = as_pair(image, labels, channel_axis, pixel_size)
    return table_of([_measure(*pair, by, class_names or {}, {})])


def measure_files(
    sources: Sequence[Source],
    folder: Path,
    by: Grouping,
    pixel_size: PixelSizeLike,
    class_names: Mapping[int, str],
) -> tuple[list[Measurements], list[str]]:
    """Measure each image with its mask in `folder`. Also returns why any of them failed."""
    if any(source.path.parent.resolve() == folder.resolve() for source in sources):
        raise FewshotError(
            f"{folder} holds the images. "
            f"Name the folder of their masks, such as {folder / SUBFOLDER}."
        )
    finder = MaskFinder(folder, sources)
    measured = []
    errors = []
    for done, source in enumerate(sources):
        report("Files", done, len(sources))
        try:
            labels = _read_mask(finder.find(source.path), finder.classes)
            pair = as_pair(source.path, labels, "auto", pixel_size)
            measured.append(_measure(*pair, by, class_names, {"image": source.path.name}))
        except FewshotError as error:
            errors.append(with_file_name(source.path, error))
    return measured, errors


def _read_mask(path: Path, classes: Sequence[int]) -> Array:
    """Read a mask, whose editor may have saved the classes as white or in colour."""
    labels = as_labels(read_labels(path))
    if not classes or labels.max() in classes:
        return labels
    is_colour = open_image(path, as_labels=True).channels > 1
    return renumbered(labels, class_aliases(classes_in([labels]), classes, is_colour))


def _measure(
    image: Image, labels: LazyArray, by: Grouping, class_names: Mapping[int, str], columns: Row
) -> Measurements:
    if by not in GROUPINGS:
        raise FewshotError(f"Cannot measure by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    image.check_fits(labels)
    planes = (
        LabelledPlane(plane, as_labels(load(labels, plane.index)), columns | {"plane": number})
        for number, plane in enumerate(image.planes())
    )
    return Measurements(image, planes, by, class_names)
