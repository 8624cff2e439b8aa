"""What became of each file of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_fewshot.core.arrays import PlaneShape

Status = Literal["written", "already done", "kept", "failed"]


@dataclass(frozen=True)
class Outcome:
    """What became of one file. `segment_files` returns one for each.

    Attributes
    ----------
    source : Path
        The image.
    status : "written", "already done", "kept" or "failed"
        A kept result was corrected, or made by someone else, and was left alone.
    result : Path or None
        The mask.
    error : str or None
        Why it failed.
    note : str or None
        Anything else that you should know, such as a part of the file that was left out.

    Examples
    --------
    >>> from napari_fewshot import fit, segment_files
    >>> segmenter = fit([("lesions/1.jpg", "lesion-mask.png")])
    >>> (outcome,) = segment_files(segmenter, "lesions/2.jpg", "one-mask")
    >>> outcome.status, outcome.result.name
    ('written', '2.png')
    """

    source: Path
    status: Status
    result: Path | None = None
    error: str | None = None
    note: str | None = None
    tile_shape: PlaneShape | None = None


def summarise(outcomes: Sequence[Outcome], output: Path) -> str:
    """Count a run's outcomes in one line."""
    count = Counter(outcome.status for outcome in outcomes)
    line = f"{count['written']} written to {output}, {count['kept']} kept, {count['failed']} failed"
    if count["already done"]:
        line += f", {count['already done']} already done"
    line += "."
    if tiled := [outcome for outcome in outcomes if outcome.tile_shape]:
        line += f" {len(tiled)} in tiles at the references' scale."
    return line
