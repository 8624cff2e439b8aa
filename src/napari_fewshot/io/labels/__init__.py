"""Read labels as other programs write them, and bring them onto their image's grid."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import SegmentationGeometry
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.labels.conventions import by_convention
from napari_fewshot.io.labels.outlines import OUTLINE_SUFFIXES
from napari_fewshot.io.labels.placing import placed_mask
from napari_fewshot.io.reading import open_image


def labels_for(
    image: Image,
    path: Path,
    *,
    class_names: Mapping[int, str] | None = None,
    class_field: str | None = None,
    is_literal: bool = False,
) -> LabelledImage:
    """Read a mask or a file of polygons as an image's labels.

    Polygons whose class is among `class_names` get its label. With `is_literal`, a mask's values
    are all taken as they are.
    """
    if not path.exists():
        raise FewshotError(f"There is no file {path}.")
    if holds_outlines(path):
        with reading(path):
            from napari_fewshot.io.labels.rasterising import rasterised

            return rasterised(image, path, class_names or {}, class_field, is_literal=is_literal)
    mask = open_image(path, as_labels=True)
    return labels_from_mask(image, mask, path, is_literal=is_literal)


def labels_from_mask(
    image: Image, mask: Image, path: Path, *, is_literal: bool = False
) -> LabelledImage:
    """Bring a mask that was opened from `path` onto its image, and read what its values mean."""
    labelled = placed_mask(image, mask, path)
    if isinstance(mask.geometry, SegmentationGeometry):
        labelled = replace(labelled, class_names=mask.geometry.class_names)
    return labelled if is_literal else by_convention(labelled, path)


def holds_outlines(path: Path) -> bool:
    """Tell a file of polygons from a mask."""
    return path.suffix.lower() in OUTLINE_SUFFIXES
