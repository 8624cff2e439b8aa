"""CSV files in which text stays text."""

import csv
import math
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from napari_fewshot.io.atomic import write_atomically


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_atomically(
        path, text.getvalue().encode("utf-8-sig", "replace")
    )  # Excel needs the mark to read UTF-8.


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run a name such as "=A1" as a formula.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, float):  # Without the digits that are only rounding.
        return "" if math.isnan(value) else float(f"{value:.12g}")
    return value
