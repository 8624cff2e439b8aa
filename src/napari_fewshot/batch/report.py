"""What a run leaves besides its masks: a table, and a contact sheet with the worst first."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from napari_fewshot.batch.ledger import Entry
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.contrast import render
from napari_fewshot.images.labels import overlay
from napari_fewshot.io.atomic import replacing
from napari_fewshot.io.tables import write_csv
from napari_fewshot.predictor import Predictor

TABLE, CONTACT_SHEET = "fewshot-results.csv", "fewshot-contact-sheet.jpg"

_SIDE, _CAPTION, _COLUMNS = 224, 30, 8
_MOST_THUMBNAILS = 200
_LARGEST_SHOWN = 4096


@dataclass(frozen=True)
class Outcome:
    source: Path
    status: Literal["written", "already done", "kept", "failed"]
    """A kept result was corrected or made by someone else, and was left alone."""
    result: Path | None = None
    entry: Entry = field(default_factory=Entry)
    thumbnail: Path | None = None
    error: str | None = None

    @property
    def tiling(self) -> str:
        return (
            ""
            if self.entry.doubt is None
            else "{} x {}".format(*self.entry.tile)
            if self.entry.tile
            else "whole"
        )


def summarise(outcomes: Sequence[Outcome], output: Path) -> str:
    count, tiled = (
        Counter(each.status for each in outcomes),
        sum(bool(each.entry.tile) for each in outcomes),
    )
    done = f", {count['already done']} already done" if count["already done"] else ""
    tiles = f" {tiled} in tiles at the references' scale." if tiled else ""
    return f"{count['written']} written to {output}, {count['kept']} kept, {count['failed']} failed{done}.{tiles}"


def write_thumbnail(
    path: Path, image: Planes, labels: Any, plane: Index, predictor: Predictor
) -> None:
    """Of a very large plane, the middle."""
    rows, columns = (
        slice(max(n - _LARGEST_SHOWN, 0) // 2, (n + _LARGEST_SHOWN) // 2) for n in image.plane_shape
    )
    index = image.window(plane, (rows, columns))
    shown = np.asarray(labels[index])
    step = max(min(min(shown.shape) // 5, max(shown.shape) // _SIDE), 1)
    pixels = image.read(index, predictor.settings.channels)[::step, ::step]
    picture = overlay(
        render(pixels, predictor.windows, predictor.mixing).rgb, shown[::step, ::step]
    )
    with replacing(path) as draft:
        ImageOps.pad(Image.fromarray(picture), (_SIDE, _SIDE)).save(draft, "JPEG", quality=90)


def write_report(output: Path, outcomes: Sequence[Outcome], classes: Sequence[int]) -> None:
    if not outcomes:
        return
    rows = [
        {
            "file": str(each.source),
            "result": each.result and each.result.name,
            "status": each.status,
        }
        | {f"area_{value}": each.entry.areas.get(value) for value in classes}
        | {
            "unit": each.entry.unit,
            "doubt": each.entry.doubt,
            "tiling": each.tiling,
            "error": each.error,
        }
        | {"note": each.entry.note}
        for each in outcomes
    ]
    write_csv(output / TABLE, rows)
    shown = [
        (each, each.thumbnail) for each in outcomes if each.thumbnail and each.thumbnail.exists()
    ]
    shown = sorted(shown, key=lambda each: -(each[0].entry.doubt or 0))[:_MOST_THUMBNAILS]
    size = (
        _SIDE * max(min(len(shown), _COLUMNS), 1),
        (_SIDE + _CAPTION) * max(-(-len(shown) // _COLUMNS), 1),
    )
    pen = ImageDraw.Draw(sheet := Image.new("RGB", size))
    for number, (outcome, file) in enumerate(shown):
        left, top = number % _COLUMNS * _SIDE, number // _COLUMNS * (_SIDE + _CAPTION)
        with suppress(OSError), Image.open(file) as thumbnail:
            sheet.paste(thumbnail, (left, top))
        pen.text(
            (left + 3, top + _SIDE + 1),
            f"{outcome.source.name[-36:]}\ndoubt {outcome.entry.doubt or 0:.0%}",
            spacing=1,
        )
    with replacing(output / CONTACT_SHEET) as draft:
        sheet.save(draft, "JPEG", quality=88)
