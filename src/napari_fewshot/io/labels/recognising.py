"""Tell masks from images, where they lie side by side."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image, Source
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.region import Box
from napari_fewshot.io.reading import open_image, stem_of

_WORD = r"(?:cp_)?(?:masks?|labels?|seg|segmentation|segmented|gt|truth|annotations?)"
_MASK_NAME = re.compile(rf"(?P<first>.+?)[-_. ]{_WORD}|{_WORD}[-_ ](?P<last>.+)", re.IGNORECASE)
_SAMPLED_ROWS = 24
_MAX_SAMPLED_PLANES = 4
_MAX_ROW_LENGTH = 2048
_MIN_SHARE_OF_EQUAL_NEIGHBOURS = 0.85


def image_stem_in(mask: Path) -> str | None:
    """Return the stem of the image that a file is named after, as a.tif is in a_masks.tif."""
    found = _MASK_NAME.fullmatch(stem_of(mask))
    return found["first"] or found["last"] if found else None


def masks_among(
    sources: Sequence[Source], examples: Iterable[tuple[Path, Path]] = ()
) -> list[Source]:
    """List the files that are named after another and look like a mask.

    `examples` are images with their masks, whose names show one more way of naming.
    """
    by_name = {source.name.name: source for source in sources}
    stems = {stem_of(source.name) for source in sources}
    named = {source for source in sources if image_stem_in(source.name) in stems}
    for image, mask in examples:
        if stem_of(image) in mask.name:
            names = (mask.name.replace(stem_of(image), stem, 1) for stem in stems)
            found = {by_name[name] for name in names if name in by_name}
            # Where the stems are equal, as in a.jpg and a.png, a file may have matched itself.
            named |= {
                it for it in found if stem_of(image) != stem_of(mask) or _has_twin(it, sources)
            }
    return [source for source in sources if source in named and _is_mask_file(source)]


def looks_like_mask(image: Image) -> bool:
    """Judge from a few rows: neighbours are mostly equal, around a 0 or among a few values."""
    planes = [image.plane(position) for position in _some_positions(image)]
    rows: list[Array] = []
    for plane in planes:
        part = plane.middle((plane.shape[0], _MAX_ROW_LENGTH)).box
        for row in np.linspace(0, part.bottom - 1, _SAMPLED_ROWS // len(planes)).astype(int):
            line = plane.with_box(Box(int(row), part.left, int(row) + 1, part.right))
            rows.append(np.asarray(line.read())[0])
    values = np.stack(rows)
    is_flat = (values[:, 1:] == values[:, :-1]).mean() > _MIN_SHARE_OF_EQUAL_NEIGHBOURS
    return bool(is_flat and (values.min() == 0 or 1 < len(np.unique(values)) <= MAX_CLASSES))


def _some_positions(image: Image) -> list[tuple[int, ...]]:
    count = min(image.plane_count, _MAX_SAMPLED_PLANES)
    numbers = ((np.arange(count) + 0.5) * image.plane_count / count).astype(int)
    return [tuple(map(int, np.unravel_index(number, image.stack_shape))) for number in numbers]


def _has_twin(source: Source, sources: Sequence[Source]) -> bool:
    stem = stem_of(source.name)
    return any(other != source and other.name.name.startswith(f"{stem}.") for other in sources)


def _is_mask_file(source: Source) -> bool:
    with suppress(FewshotError):
        return source.set_name is None and looks_like_mask(open_image(source.path, as_labels=True))
    return False
