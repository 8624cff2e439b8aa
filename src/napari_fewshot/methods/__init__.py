"""The methods: each is a folder here whose `__init__.py` defines `METHOD`. Listing them imports no torch."""

from importlib import import_module
from pkgutil import iter_modules

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.methods.method import Method

DEFAULT_METHOD = "probe"

_NAMES = sorted(
    (each.name for each in iter_modules(__path__) if each.ispkg),
    key=lambda name: name != DEFAULT_METHOD,
)
METHODS: dict[str, Method] = {name: import_module(f"{__name__}.{name}").METHOD for name in _NAMES}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise FewshotError(f"There is no method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
