"""The options that several subcommands share. Most are made from the methods' settings."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from napari_fewshot.core.guess import Guess
from napari_fewshot.io.arguments import ChannelAxis
from napari_fewshot.methods import DEFAULT_METHOD, METHODS
from napari_fewshot.methods.settings import Settings
from napari_fewshot.objects.measurements import GROUPINGS
from napari_fewshot.pipeline.references import LABEL_KINDS
from napari_fewshot.pipeline.sections import PLANES

_Command = Callable[..., None]
_Decorator = Callable[[_Command], _Command]

PATH = click.Path(path_type=Path)

class_names_option = click.option(
    "--class-name",
    "class_names",
    type=(int, str),
    multiple=True,
    metavar="LABEL NAME",
    help="Repeat for more.",
)
recursive_option = click.option(
    "--recursive", is_flag=True, help="Take the images in subfolders too."
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The probability that a class needs.  [default: 0.5]",
)
grouping_option = click.option(
    "--by",
    type=click.Choice(GROUPINGS),
    default="classes",
    show_default=True,
    help="A row for each plane and class, each object in a plane, each object in a z-stack, "
    "or each z-stack and class.",
)


def number_list(kind: type[int] | type[float]) -> Callable[[str], tuple[float, ...]]:
    """Make the type of an option that takes one number, or several with commas between them."""

    def numbers(text: str) -> tuple[float, ...]:
        try:
            return tuple(map(kind, text.split(",")))
        except ValueError:
            raise click.BadParameter(f"{text!r} is not a number or a list like 1,2,3.") from None

    return numbers


def reference_options(*, required: bool) -> _Decorator:
    """Add -r, and the options that say how to read references."""
    pairs = click.option(
        "-r",
        "--reference",
        "references",
        type=PATH,
        nargs=2,
        multiple=True,
        required=required,
        metavar="IMAGE LABELS",
        help="An image and its labels. Repeat for more.",
    )
    kind = click.option(
        "--label-kind", type=click.Choice(LABEL_KINDS), help="What the labels are.  [default: auto]"
    )
    field = click.option(
        "--class-field", metavar="NAME", help="The attribute that holds each polygon's class."
    )
    planes = click.option(
        "--planes", type=click.Choice(PLANES), help="How to cut medical volumes.  [default: auto]"
    )
    channel_axis = click.option(
        "--channel-axis",
        type=_as_channel_axis,
        default="auto",
        metavar="[N|none|auto]",
        help="The axis of channels, where a file does not say.  [default: auto]",
    )
    return lambda command: pairs(kind(field(planes(channel_axis(command)))))


def as_flag(guess: Guess) -> str:
    """Write the option that overrules a guess as a flag."""
    return f"--{guess.option.replace('_', '-')} {guess.value}"


def _as_channel_axis(text: str) -> ChannelAxis:
    if text == "auto":
        return "auto"
    return None if text.lower() == "none" else int(text)


def method_options(command: _Command) -> _Command:
    """Add --method, and every method's settings."""
    names = [name for method in METHODS.values() for name in method.settings.model_fields]
    choice = click.option(
        "--method", type=click.Choice(list(METHODS)), help=f"[default: {DEFAULT_METHOD}]"
    )
    return choice(setting_options(names)(command))


def setting_options(names: Iterable[str]) -> _Decorator:
    """Add a flag for each setting. Its value stays text, which the settings class checks."""

    def add(command: _Command) -> _Command:
        for name in reversed(dict.fromkeys(names)):
            command = _setting_option(name)(command)
        return command

    return add


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that the user typed."""
    return {name: value for name, value in options.items() if value is not None}


def _setting_option(name: str) -> _Decorator:
    fields = {
        method: settings.model_fields[name]
        for method in METHODS
        if name in (settings := METHODS[method].settings).model_fields
    }
    field = Settings.model_fields.get(name) or next(iter(fields.values()))
    scope = "" if name in Settings.model_fields else f"({', '.join(fields)}) "
    text = f"{scope}{field.description}"
    flag = name.replace("_", "-")
    if field.annotation is bool:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=text)
    choices: dict[str, None] = {}
    for declared in fields.values():
        if get_origin(declared.annotation) is Literal:
            choices |= dict.fromkeys(get_args(declared.annotation))
    metavar = f"[{'|'.join(choices)}]" if choices else "VALUE"
    return click.option(f"--{flag}", metavar=metavar, help=text)
