"""The segmentation methods.

Each is a folder here whose `__init__.py` defines `METHOD`. Listing them does not import PyTorch.
"""

from importlib import import_module
from pkgutil import iter_modules

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.methods.method import Method

DEFAULT_METHOD = "probe"


def _discover_methods() -> dict[str, Method]:
    folders = [module.name for module in iter_modules(__path__) if module.ispkg]
    others = [name for name in folders if name != DEFAULT_METHOD]
    return {name: import_module(f"{__name__}.{name}").METHOD for name in [DEFAULT_METHOD, *others]}


METHODS = _discover_methods()
"""Every method by name, the default first."""


def find_method(name: str) -> Method:
    """Return the method called `name`, or raise an error that lists the choices."""
    if name not in METHODS:
        raise FewshotError(f"There is no method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
