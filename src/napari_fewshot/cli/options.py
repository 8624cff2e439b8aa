"""Command-line options, made from the methods' settings."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from napari_fewshot.images.examples import LABEL_KINDS
from napari_fewshot.images.measurements import GROUPINGS
from napari_fewshot.methods import DEFAULT_METHOD, METHODS
from napari_fewshot.methods.settings import Settings

_Command = Callable[..., None]


def reference_option(*, required: bool) -> Callable[[_Command], _Command]:
    kind = click.option(
        "--label-kind", type=click.Choice(LABEL_KINDS), help="What the labels are.  [default: auto]"
    )
    pairs = click.option(
        "-r",
        "--reference",
        "references",
        type=click.Path(path_type=Path),
        nargs=2,
        multiple=True,
        required=required,
        metavar="IMAGE LABELS",
        help="An image and its labels. Repeat for more.",
    )
    return lambda command: pairs(kind(command))


class_names_option = click.option(
    "--class-name",
    "class_names",
    type=(int, str),
    multiple=True,
    metavar="LABEL NAME",
    help="Repeat for more.",
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1, True, True),
    help="The probability that a class needs.  [default: 0.5]",
)
grouping_option = click.option(
    "--by",
    type=click.Choice(GROUPINGS),
    default="classes",
    show_default=True,
    help="A row for each plane and class, each object in a plane, or each object through a z-stack.",
)


def method_options(command: _Command) -> _Command:
    """Add --method, and every method's settings."""
    choice = click.option(
        "--method", type=click.Choice(list(METHODS)), help=f"[default: {DEFAULT_METHOD}]"
    )
    return choice(
        setting_options(name for each in METHODS.values() for name in each.settings.model_fields)(
            command
        )
    )


def setting_options(names: Iterable[str]) -> Callable[[_Command], _Command]:
    """The values stay text here, and the settings class checks them."""

    def add(command: _Command) -> _Command:
        for name in reversed(dict.fromkeys(names)):
            command = _setting_option(name)(command)
        return command

    return add


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _setting_option(name: str) -> Callable[[_Command], _Command]:
    owners = {
        key: method.settings
        for key, method in METHODS.items()
        if name in method.settings.model_fields
    }
    field = Settings.model_fields.get(name) or next(iter(owners.values())).model_fields[name]
    scope = "" if name in Settings.model_fields else f"({', '.join(owners)}) "
    flag = name.replace("_", "-")
    if field.annotation is bool:
        return click.option(
            f"--{flag}/--no-{flag}", default=None, help=f"{scope}{field.description}"
        )
    annotations = (settings.model_fields[name].annotation for settings in owners.values())
    choices = dict.fromkeys(
        value for each in annotations if get_origin(each) is Literal for value in get_args(each)
    )
    metavar = f"[{'|'.join(choices)}]" if choices else "VALUE"
    return click.option(f"--{flag}", metavar=metavar, help=f"{scope}{field.description}")
