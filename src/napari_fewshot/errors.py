"""What can go wrong, in words meant for the user."""

from pathlib import Path


class FewshotError(ValueError):
    """A problem that the user can fix. The message is one line, and names the cause."""

    def about(self, file: Path) -> "FewshotError":
        return self if file.name in str(self) else FewshotError(f"{file}: {self}")


class CancelledError(Exception):
    """The user cancelled the work."""


def not_installed(library: str, purpose: str) -> FewshotError:
    return FewshotError(f"{purpose} needs {library}. Install it with: pip install {library}")


def one_line(error: BaseException) -> str:
    """The gist of any library's exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
