"""Show text in napari's pop-ups, which would read a file's name as HTML."""

import html

from napari.utils import notifications

from napari_fewshot.core.errors import printable


def as_text(message: str) -> str:
    """Keep a message from being read as markup. Qt looks for that only where there is a "<"."""
    message = printable(message)
    return html.escape(message, quote=False) if "<" in message else message


def show_warning(message: str) -> None:
    """Pop up a warning."""
    notifications.show_warning(as_text(message))


def show_error(message: str) -> None:
    """Pop up an error."""
    notifications.show_error(as_text(message))
