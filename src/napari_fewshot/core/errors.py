"""What can go wrong, in words meant for the user."""

import logging
import re
from pathlib import Path

_OPTIONAL_LIBRARIES = {
    "distributed": ("distributed", "cluster"),
    "liffile": ("liffile", "microscopy"),
    "nd2": ("nd2", "microscopy"),
    "nibabel": ("nibabel", "medical"),
    "nrrd": ("pynrrd", "medical"),
    "pydicom": ("pydicom", "medical"),
    "pylibCZIrw": ("pylibCZIrw", "microscopy"),
    "pyogrio": ("pyogrio", "geo"),
    "rasterio": ("rasterio", "geo"),
    "shapely": ("shapely", "geo"),
}
"""For each module, its package and the extra that has it."""
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f]")


class FewshotError(ValueError):
    """A problem that the user can fix. The message is one line, and names the cause.

    Examples
    --------
    >>> from napari_fewshot import FewshotError, fit
    >>> try:
    ...     fit([])
    ... except FewshotError as error:
    ...     print(error)
    Give at least one reference: an image and its labels.
    """


class CancelledError(Exception):
    """The user cancelled the work.

    Examples
    --------
    >>> from napari_fewshot import CancelledError, fit, watch
    >>> from napari_fewshot.sample import coins
    >>> try:
    ...     with watch(cancelled=lambda: True):
    ...         fit([coins()])
    ... except CancelledError:
    ...     print("Stopped.")
    Stopped.
    """


def not_installed(library: str, purpose: str) -> FewshotError:
    """Make the error for an optional library that is missing."""
    library = library.partition(".")[0]
    package, extra = _OPTIONAL_LIBRARIES.get(library, (library, None))
    source = f", from the extra '{extra}'" if extra else ""
    return FewshotError(
        f"{purpose} needs {package}{source}. Install it with: pip install {package}"
    )


def warn(text: str) -> None:
    """Tell a Python caller something that the command would print."""
    logging.getLogger("napari_fewshot").warning(printable(text))


def printable(text: str) -> str:
    """Spell out the control characters in a text, which a terminal would take for commands."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def with_file_name(file: Path, error: BaseException | str) -> str:
    """Return an error or a note, with the file's name in front unless it has that already."""
    return str(error) if file.name in str(error) else f"{file}: {error}"


def one_line(error: BaseException) -> str:
    """Return the first line of any library's exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
