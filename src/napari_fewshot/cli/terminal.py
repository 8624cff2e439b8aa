"""Show progress bars, tables and one-line errors. Users' text is never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from napari_fewshot.core.errors import FewshotError, printable
from napari_fewshot.core.progress import Progress, watch

if TYPE_CHECKING:
    import rich.progress

    from napari_fewshot.evaluation.run import Report
    from napari_fewshot.evaluation.scores import Summary

_OUTER_TASKS = ("Files", "Episodes")


class OneLineErrors(click.Group):
    """A group of commands that shows what the user can fix as one line, with no traceback."""

    def invoke(self, ctx: click.Context) -> object:
        """Run the subcommand."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly on this one.
            raise
        except (FewshotError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


class _Bars:
    """Two progress bars: one for the whole job, and one for the step under way."""

    def __init__(self, bars: "rich.progress.Progress") -> None:
        self._bars = bars
        self._rows: dict[str, tuple[str, rich.progress.TaskID]] = {}
        self._announced: set[str] = set()

    def show(self, update: Progress) -> None:
        """Move the bar of an update's task."""
        row = "job" if update.task in _OUTER_TASKS else "step"
        if row in self._rows and self._rows[row][0] != update.task:
            self._bars.remove_task(self._rows.pop(row)[1])
        if row not in self._rows:
            self._rows[row] = (update.task, self._bars.add_task(update.task, total=None, count=""))
        count = f"{update.done}/{update.total}" if update.total else ""
        count += "".join(f"  {name} {value:.3g}" for name, value in update.figures.items())
        bar = self._rows[row][1]
        self._bars.update(bar, completed=update.done, total=update.total or None, count=count)

        # A log file gets no bars, but should still say why nothing seems to happen.
        is_new_download = (
            update.task.startswith("Downloading") and update.task not in self._announced
        )
        if is_new_download and not self._bars.console.is_terminal:
            self._announced.add(update.task)
            self._bars.console.print(update.task.removesuffix(" (MB)"))


@contextmanager
def progress_bars() -> Iterator[Callable[[str], None]]:
    """Show progress on standard error. Yields a function that prints a line above the bars."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with bars, watch(_Bars(bars).show):
        yield lambda line: console.print(printable(line))


def echo(line: str) -> None:
    """Print a line on standard output."""
    click.echo(printable(line))


def print_report(report: "Report") -> None:
    """Print an evaluation's scores as a table."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table("class", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("episodes", "mIoU", "FB-IoU", "false area", "s/fit", "s/image"):
        table.add_column(heading, justify="right")
    for scores in report.classes:
        table.add_row(printable(scores.name), *_cells(scores))
    table.add_row("all", *_cells(report), style="bold")
    console = Console(markup=False, highlight=False, emoji=False)
    preset = report.settings["preset"]
    console.print(f"{report.method}, preset {preset}, {report.shots}-shot, on {report.device}")
    console.print(table)


def _cells(summary: "Summary") -> list[str]:
    figures_and_digits = [
        (summary.episodes, 0),
        (summary.miou, 1),
        (summary.fb_iou, 1),
        (summary.false_area, 1),
        (summary.seconds_per_fit, 2),
        (summary.seconds_per_image, 2),
    ]
    return ["-" if value is None else f"{value:.{digits}f}" for value, digits in figures_and_digits]
