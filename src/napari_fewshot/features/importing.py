"""Import PyTorch and the models' libraries quickly, and without a crash."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


@contextmanager
def importing_libraries() -> Iterator[None]:
    """They make a million lasting objects, and looking for garbage among those takes a quarter of the time."""
    _bind_triton_to_its_own_llvm()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _bind_triton_to_its_own_llvm() -> None:
    """Else a process that already shows an OpenGL window on Linux ends in a segmentation fault.

    PyTorch's Linux wheels import Triton, which holds its own LLVM. Mesa, the usual OpenGL driver, loads the system's
    LLVM for the whole process, and Triton then binds to the wrong one.
    """
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        return
    if (triton := find_spec("triton")) and triton.origin:
        for library in Path(triton.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_DEEPBIND)
