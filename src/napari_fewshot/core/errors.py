"""What can go wrong, in words meant for the user."""

from pathlib import Path


class FewshotError(ValueError):
    """A problem that the user can fix. The message is one line, and names the cause."""


class CancelledError(Exception):
    """The user cancelled the work."""


def not_installed(library: str, purpose: str) -> FewshotError:
    return FewshotError(f"{purpose} needs {library}. Install it with: pip install {library}")


def about(file: Path, error: Exception) -> str:
    """The error's message, with the file's name unless it has that already."""
    return str(error) if file.name in str(error) else f"{file}: {error}"


def one_line(error: BaseException) -> str:
    """The gist of any library's exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
