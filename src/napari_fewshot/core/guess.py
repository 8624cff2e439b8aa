"""What was taken for what, where the input did not say."""

from typing import NamedTuple


class Guess(NamedTuple):
    """A choice that was made for the user, and the option that overrules it, if any does."""

    text: str
    option: str = ""
    value: str = ""
