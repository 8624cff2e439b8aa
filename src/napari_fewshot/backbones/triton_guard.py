"""Keep PyTorch from crashing a process that already shows an OpenGL window on Linux.

PyTorch's Linux wheels import Triton, which holds its own LLVM. Mesa, the usual OpenGL driver, loads the system's
LLVM for the whole process. Triton then binds to the wrong one, and its import ends in a segmentation fault.
"""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def bind_triton_to_its_own_llvm() -> None:
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        return
    if (triton := find_spec("triton")) and triton.origin:
        for library in Path(triton.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_DEEPBIND)
