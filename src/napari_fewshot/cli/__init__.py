"""The `fewshot` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from napari_fewshot.cli.options import (
    PATH,
    as_flag,
    class_names_option,
    given,
    grouping_option,
    method_options,
    number_list,
    recursive_option,
    reference_options,
    setting_options,
    threshold_option,
)
from napari_fewshot.cli.terminal import OneLineErrors, echo, print_report, progress_bars
from napari_fewshot.core.errors import FewshotError, with_file_name
from napari_fewshot.io.archive import check_can_replace
from napari_fewshot.io.atomic import check_can_write_in, write_atomically
from napari_fewshot.methods import DEFAULT_METHOD
from napari_fewshot.methods.mpa.settings import PRETRAINING_STEPS

if TYPE_CHECKING:
    from napari_fewshot.io.arguments import ChannelAxis, PixelSizeLike
    from napari_fewshot.objects.measurements import Grouping
    from napari_fewshot.pipeline.segmenter import Segmenter

_References = tuple[tuple[Path, Path], ...]
_ClassNames = tuple[tuple[int, str], ...]

_FOR_SUBFOLDERS = "add --recursive for their images"
_MAX_VOLUMES_SHOWN = 20
_WHY_KEPT = "it was edited, or made elsewhere. Delete it to get a new result."


@click.group(
    cls=OneLineErrors,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="napari-fewshot")
def main() -> None:
    """Label one or a few images and get the rest segmented."""
    # Else Python spends most of a second on PyTorch's objects as it ends.
    atexit.register(gc.freeze)


@main.command()
@click.option(
    "-o", "--output", type=PATH, default="fewshot-demo", help="Where to write, if no window opens."
)
@click.option("--no-window", is_flag=True, help="Write files even if there is a display.")
def demo(output: Path, no_window: bool) -> None:
    """Segment a sample, in napari or into files."""
    from napari_fewshot.cli.demo import why_no_window, write_demo

    reason = "--no-window was given" if no_window else why_no_window()
    if reason:
        with progress_bars():
            written = write_demo(output)
        echo(f"No window, as {reason}. Wrote {' and '.join(map(str, written))}.")
    else:
        from napari_fewshot.gui.demo import show_demo

        show_demo()


@main.command()
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="samples",
    show_default=True,
    metavar="DIR",
    help="A new folder.",
)
def samples(output: Path) -> None:
    """Write synthetic photos, a stack and a scene to try things on."""
    from napari_fewshot.sample.files import write_samples

    write_samples(output)
    names = sorted(file.name for file in output.iterdir())
    echo(f"Wrote {output}: {', '.join(names)}.")


@main.command()
@reference_options(required=True)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="FILE", help="The segmenter to write."
)
@threshold_option
@class_names_option
@method_options
def fit(references: _References, output: Path, **options: Any) -> None:
    """Learn from references, and save the segmenter."""
    _check_output(output, ".fewshot")
    check_can_replace(output, "segmenter")
    with progress_bars():
        segmenter = _segmenter(references, None, **options)
    segmenter.save(output)
    for line in _summary(segmenter):
        echo(line)
    echo(f"Saved {output}: {_describe(segmenter)}.")


@main.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@reference_options(required=False)
@click.option(
    "--model", type=PATH, metavar="FILE", help="A saved segmenter, in place of references."
)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for the results."
)
@click.option("--polygons", is_flag=True, help="Also write GeoJSON, for QGIS or QuPath.")
@recursive_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the work over this dask.distributed cluster."
)
@threshold_option
@class_names_option
@method_options
def segment(
    inputs: tuple[Path, ...],
    references: _References,
    model: Path | None,
    output: Path,
    polygons: bool,
    recursive: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Segment files and folders into DIR. A rerun resumes, and keeps your corrections.

    Each result is DIR/<input's stem>, in a format that suits it. To review and correct the
    results, open DIR as a project in napari.
    """
    from napari_fewshot.batch.inputs import find_inputs, results_folder
    from napari_fewshot.batch.outcome import summarise
    from napari_fewshot.batch.run import FolderRun
    from napari_fewshot.io.polygons import check_can_write_polygons

    if bool(references) == bool(model):
        raise FewshotError(
            "Give either references (-r IMAGE LABELS) or a saved segmenter (--model FILE)."
        )
    found = find_inputs(inputs, references, recursive=recursive)
    output = results_folder(found.sources, output)
    if polygons:
        check_can_write_polygons()
    outcomes = []
    with progress_bars() as say:
        segmenter = _segmenter(references, model, **options)
        say(f"Using {_describe(segmenter)}. {found.describe_the_rest(_FOR_SUBFOLDERS)}".strip())
        for line in _summary(segmenter):
            say(line)
        run = FolderRun(segmenter, output, polygons, scheduler, options["channel_axis"])
        for outcome in run.segment(found.sources):
            outcomes.append(outcome)
            if outcome.error:
                say(f"Error: {outcome.error}")
            elif outcome.status == "kept":
                say(f"Kept {outcome.result}: {_WHY_KEPT}")
            if outcome.note:
                say(with_file_name(outcome.source, outcome.note))
        for notice in run.notices:
            say(notice)
    echo(summarise(outcomes, output))
    if any(outcome.error for outcome in outcomes):
        raise SystemExit(1)


@main.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@click.option(
    "--masks", type=PATH, required=True, metavar="DIR", help="The folder with their masks."
)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="FILE", help="The CSV file to write."
)
@click.option(
    "--pixel-size",
    type=number_list(float),
    metavar="METRES",
    help="Such as 0.5e-6, or Z,Y,X: 2e-6,0.5e-6,0.5e-6.  [default: what each file says]",
)
@click.option(
    "--stack-axes",
    type=click.Choice(["z", "t", "tz", "zt"]),
    help="Whether a stack runs through depth, time or both.  [default: what each file says]",
)
@click.option(
    "--reference-planes",
    type=number_list(int),
    metavar="N,N",
    help="The planes, from 0, whose objects give the size and shape for 3D.  [default: any]",
)
@click.option("--keep-specks", is_flag=True, help="In 3D, count even the smallest pieces.")
@recursive_option
@grouping_option
@class_names_option
def measure(
    inputs: tuple[Path, ...],
    masks: Path,
    output: Path,
    pixel_size: "PixelSizeLike",
    stack_axes: str | None,
    reference_planes: tuple[int, ...] | None,
    keep_specks: bool,
    recursive: bool,
    by: "Grouping",
    class_names: _ClassNames,
) -> None:
    """Make a table of counts, areas, volumes and intensities from masks."""
    from napari_fewshot.batch.inputs import find_inputs
    from napari_fewshot.batch.measuring import StackOptions, measure_files
    from napari_fewshot.io.tables import write_csv
    from napari_fewshot.objects.measurements import describe_volume, table_of

    _check_output(output, ".csv")
    found = find_inputs(inputs, recursive=recursive)
    with progress_bars() as say:
        names = dict(class_names)
        options = StackOptions(stack_axes, reference_planes or (), keep_specks)
        measured, errors, notes = measure_files(
            found.sources, masks, by, pixel_size, names, options
        )
        for note in filter(None, [found.describe_the_rest(_FOR_SUBFOLDERS), *notes]):
            say(note)
        for error in errors:
            say(f"Error: {error}")
    if measured:
        rows = table_of(measured)
        write_csv(output, rows)
        if by == "volumes" and len(rows) <= _MAX_VOLUMES_SHOWN:
            for row in (row for row in rows if "volume" in row):
                echo(f"{row['image']}: {describe_volume(row)}")
        count = len(measured) + len(errors)
        echo(f"Saved {output}: {len(rows)} rows, from {len(measured)} of {count} images.")
    if errors:
        raise SystemExit(1)


@main.command()
@click.argument("dataset", type=PATH)
@click.option(
    "--shots",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="References in each episode.",
)
@click.option(
    "--episodes", type=click.IntRange(1), help="Run only this many. The classes take turns."
)
@click.option(
    "--episode-seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="For random episodes.",
)
@click.option(
    "--fold", type=click.IntRange(0, 3), default=0, show_default=True, help="Of COCO-20i."
)
@click.option("--json", "json_file", type=PATH, metavar="FILE", help="Also write the scores here.")
@method_options
def evaluate(
    dataset: Path,
    shots: int,
    episodes: int | None,
    episode_seed: int,
    fold: int,
    json_file: Path | None,
    method: str | None,
    **options: Any,
) -> None:
    """Score a method. An interrupted run resumes.

    DATASET has images/ and masks/, or is a published data set.
    """
    from napari_fewshot.evaluation import run

    if json_file:
        _check_output(json_file, ".json")
        _check_holds_scores(json_file)
    with progress_bars():
        scores = run.evaluate(
            dataset,
            method or DEFAULT_METHOD,
            given(options),
            shots=shots,
            limit=episodes,
            seed=episode_seed,
            fold=fold,
        )
    print_report(scores)
    if json_file:
        write_atomically(json_file, scores.model_dump_json(indent=2).encode())


@main.command()
@click.argument("dataset", type=PATH)
@click.option(
    "-o", "--output", type=PATH, default="pretrained.fewshot", show_default=True, metavar="FILE"
)
@click.option(
    "--steps", metavar="VALUE", help=f"Batches of four episodes.  [default: {PRETRAINING_STEPS}]"
)
@setting_options(
    [
        "preset",
        "device",
        "cache_dir",
        "encoder",
        "backbone",
        "size",
        "learning_rate",
        "start",
        "seed",
    ]
)
def pretrain(dataset: Path, output: Path, **options: Any) -> None:
    """Meta-train MPA, as a start for adapting. DATASET has images/ and masks/."""
    from napari_fewshot.evaluation import pretraining

    _check_output(output, ".fewshot")
    check_can_replace(output, "pretrained start")
    if options["start"] and Path(options["start"]).resolve() == output.resolve():
        raise FewshotError(f"{output} is the start itself. Choose another name.")
    with progress_bars():
        pretraining.pretrain(dataset, output, given(options))
    echo(f"Saved {output}. Adapt from it with --method mpa --start and this file.")


def _segmenter(
    references: _References,
    model: Path | None,
    method: str | None,
    threshold: float | None,
    class_names: _ClassNames,
    channel_axis: "ChannelAxis",
    **options: Any,
) -> "Segmenter":
    from napari_fewshot.pipeline.fitting import fit, load

    if model:
        segmenter = load(model, **given(options))
    else:
        segmenter = fit(
            references,
            method or DEFAULT_METHOD,
            channel_axis=channel_axis,
            class_names=dict(class_names),
            **given(options),
        )
    if method not in (None, segmenter.method):
        raise FewshotError(
            f"{model} was fitted with {segmenter.method}, not {method}. Leave out --method."
        )
    return segmenter.adjusted(
        threshold=threshold, class_names=segmenter.class_names | dict(class_names)
    )


def _describe(segmenter: "Segmenter") -> str:
    return f"{segmenter.method}, preset {segmenter.settings['preset']}, on {segmenter.device}"


def _summary(segmenter: "Segmenter") -> list[str]:
    from napari_fewshot.pipeline.summary import summarise

    return summarise(segmenter.predictor.header, as_flag).split("\n")


def _check_output(output: Path, suffix: str) -> None:
    """Refuse a name that a slip of the shell's completion may have given, before any work."""
    if output.is_dir() or (output.exists() and output.suffix != suffix):
        raise FewshotError(f"{output} exists and is not a {suffix} file. Choose another name.")
    check_can_write_in(output.parent)


def _check_holds_scores(file: Path) -> None:
    """Refuse to replace any JSON file but earlier scores, as it may be a data set's own."""
    from napari_fewshot.evaluation.run import Report

    try:
        if file.exists() and file.stat().st_size:
            Report.model_validate_json(file.read_bytes())
    except ValueError:
        raise FewshotError(f"{file} exists and holds no scores. Choose another name.") from None
