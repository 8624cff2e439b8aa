"""Write CSV files in which text stays text."""

import csv
import math
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path

from napari_fewshot.io.atomic import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a table with a column for each key."""
    write_atomically(path, to_csv(rows))


def to_csv(rows: Sequence[Mapping[str, object]]) -> bytes:
    """Return the content of a table's file."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _cell(value) for name, value in row.items()})
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to read UTF-8.


def _cell(value: object) -> object:
    if isinstance(value, str):  # A spreadsheet would run a name such as "=A1" as a formula.
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):  # Without the digits that are only rounding.
        return "" if math.isnan(value) else float(f"{value:.12g}")
    return value
