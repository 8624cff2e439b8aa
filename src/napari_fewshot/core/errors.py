"""What can go wrong, in words meant for the user."""

from pathlib import Path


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
    return FewshotError(f"{purpose} needs {library}. Install it with: pip install {library}")


def with_file_name(file: Path, error: BaseException) -> str:
    """Return an error's message, with the file's name in front unless it has that already."""
    return str(error) if file.name in str(error) else f"{file}: {error}"


def one_line(error: BaseException) -> str:
    """Return the first line of any library's exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
