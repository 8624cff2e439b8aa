"""What the command shows: progress bars, tables and one-line errors. Users' text is never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import Progress, watch

if TYPE_CHECKING:
    from rich.progress import TaskID

    from napari_fewshot.evaluation.run import Report
    from napari_fewshot.evaluation.scores import Summary

_OUTER_TASKS = ("Files", "Episodes")


class OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly on this one.
            raise
        except (FewshotError, OSError) as error:
            raise click.ClickException(str(error)) from error


@contextmanager
def progress_bars() -> Iterator[Callable[[str], None]]:
    """Show progress on standard error: the whole job, and the step under way. Yields a way to print a line."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    description = progress.TextColumn("{task.description}", markup=False)
    count = progress.TextColumn("{task.fields[count]}")
    columns = (description, progress.BarColumn(), count, progress.TimeRemainingColumn())
    rows: dict[bool, tuple[str, TaskID]] = {}
    announced: set[str] = set()

    def show(update: Progress) -> None:
        is_outer = update.task in _OUTER_TASKS
        if is_outer in rows and rows[is_outer][0] != update.task:
            bars.remove_task(rows.pop(is_outer)[1])
        if is_outer not in rows:
            rows[is_outer] = (update.task, bars.add_task(update.task, total=None, count=""))
        counted = f"{update.done}/{update.total}" if update.total else ""
        counted += "".join(f"  {name} {value:.3g}" for name, value in update.figures.items())
        bars.update(
            rows[is_outer][1], completed=update.done, total=update.total or None, count=counted
        )
        # A log file gets no bars, but should still say why nothing seems to happen.
        if (
            not console.is_terminal
            and update.task.startswith("Downloading")
            and update.task not in announced
        ):
            announced.add(update.task)
            console.print(update.task.removesuffix(" (MB)"))

    with (
        progress.Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as bars,
        watch(show),
    ):
        yield console.print


def print_report(report: "Report") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table("class", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("episodes", "mIoU", "FB-IoU", "false area", "s/fit", "s/image"):
        table.add_column(heading, justify="right")
    for each in report.classes:
        table.add_row(each.name, *_cells(each))
    table.add_row("all", *_cells(report), style="bold")
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{report.method}, preset {report.settings['preset']}, {report.shots}-shot, on {report.device}"
    )
    console.print(table)


def _cells(summary: "Summary") -> list[str]:
    figures = [
        (summary.episodes, 0),
        (summary.miou, 1),
        (summary.fb_iou, 1),
        (summary.false_area, 1),
    ]
    figures += [(summary.seconds_per_fit, 2), (summary.seconds_per_image, 2)]
    return ["-" if value is None else f"{value:.{digits}f}" for value, digits in figures]
