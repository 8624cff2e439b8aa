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
    """Prepare for importing PyTorch and transformers inside this block.

    Garbage collection is paused: the imports make a million lasting objects, and searching those
    would take a quarter of the time.
    """
    _bind_triton_to_its_own_llvm()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _bind_triton_to_its_own_llvm() -> None:
    """Load Triton so that it uses the LLVM that it ships with, and not the system's.

    PyTorch's Linux wheels import Triton. Mesa, the usual OpenGL driver, loads the system's LLVM
    for the whole process. So once a window is shown, Triton would bind to the wrong one, and end
    in a segmentation fault.
    """
    if sys.platform != "linux":
        return
    is_llvm_loaded = hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    if not is_llvm_loaded:
        return
    triton = find_spec("triton")
    if triton is None or triton.origin is None:
        return
    for library in Path(triton.origin).parent.glob("_C/libtriton*.so"):
        ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_DEEPBIND)
