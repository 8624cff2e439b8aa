"""Small overlays of a folder's results, on one page with the most doubtful first."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import PIL.Image
from PIL import ImageDraw, ImageOps

from napari_fewshot.core.image import Image
from napari_fewshot.core.limits import MIN_SIDE
from napari_fewshot.features.view import View
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.colours import overlay
from napari_fewshot.store.label_map import LabelMap

_SIDE = 224
_CAPTION_HEIGHT = 30
_CAPTION_LETTERS = 36
_COLUMNS = 8
_MAX_THUMBNAILS = 200
_MAX_SHOWN_SIDE = 4096
_QUALITY = 90


class Thumbnail(NamedTuple):
    """One picture of the sheet."""

    file: Path
    name: str
    doubt: float | None
    """None for a mask that was accepted or kept."""


def write_thumbnail(path: Path, labels: LabelMap, view: View) -> None:
    """Draw an image's most doubtful plane or, if that is very large, its middle."""
    plane = max(labels.image.planes(), key=lambda plane: labels.doubt(plane) or 0)
    region = plane.middle((_MAX_SHOWN_SIDE, _MAX_SHOWN_SIDE))
    step = max(min(min(region.shape) // MIN_SIDE, max(region.shape) // _SIDE), 1)
    small = replace(Image.from_array(region.read()[::step, ::step], -1), is_rgb=region.image.is_rgb)
    picture = view.picture(small.plane())
    marked = PIL.Image.fromarray(overlay(picture, labels.labels(region)[::step, ::step]))
    with replacing(path) as draft:
        ImageOps.pad(marked, (_SIDE, _SIDE)).save(draft, "JPEG", quality=_QUALITY)


def draft_contact_sheet(draft: Path, thumbnails: Sequence[Thumbnail]) -> None:
    """Write the sheet straight to a path."""
    existing = [thumbnail for thumbnail in thumbnails if thumbnail.file.exists()]
    shown = sorted(existing, key=lambda thumbnail: -(thumbnail.doubt or 0))[:_MAX_THUMBNAILS]
    count = max(len(shown), 1)
    row_height = _SIDE + _CAPTION_HEIGHT
    size = (_SIDE * min(count, _COLUMNS), row_height * math.ceil(count / _COLUMNS))
    sheet = PIL.Image.new("RGB", size)
    pen = ImageDraw.Draw(sheet)
    for number, thumbnail in enumerate(shown):
        left = number % _COLUMNS * _SIDE
        top = number // _COLUMNS * row_height
        with suppress(OSError), PIL.Image.open(thumbnail.file) as picture:
            sheet.paste(picture, (left, top))
        state = "kept" if thumbnail.doubt is None else f"doubt {thumbnail.doubt:.0%}"
        caption = f"{thumbnail.name[-_CAPTION_LETTERS:]}\n{state}"
        pen.text((left + 3, top + _SIDE + 1), caption, spacing=1)
    sheet.save(draft, "JPEG", quality=_QUALITY)
