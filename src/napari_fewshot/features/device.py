"""Choose where the networks run and at what precision, and cope with running out of memory."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import FewshotError

Item = TypeVar("Item")
Result = TypeVar("Result")

_CUDA_BATCH_SIZE = 4
_FIRST_CAPABILITY_WITH_BFLOAT16 = 8  # Ampere.
# MPS and the CPU allocator raise a plain RuntimeError, so only its words tell.
_OUT_OF_MEMORY_PHRASES = ("out of memory", "can't allocate memory", "not enough memory")


@dataclass(frozen=True)
class Device:
    """A CPU or a GPU, with the precision and the batch size that suit it."""

    torch_device: torch.device
    description: str
    """Its name for the user."""
    precision: torch.dtype = torch.float32
    batch_size: int = 1
    """Pictures encoded at once. On a CPU a batch gains nothing, and delays the first result."""

    @property
    def is_cuda(self) -> bool:
        """Whether this is an NVIDIA GPU."""
        return self.torch_device.type == "cuda"

    def fastest(self) -> "Device":
        """Switch to bfloat16 on a CPU with instructions for it, which about halves the time."""
        if self.torch_device.type == "cpu" and _cpu_has_bfloat16():
            return replace(self, precision=torch.bfloat16)
        return self

    def autocast(self) -> AbstractContextManager[object]:
        """Run the networks inside this block at the device's precision."""
        if self.precision == torch.float32:
            return nullcontext()
        return torch.autocast(self.torch_device.type, self.precision)

    def tensor(self, values: torch.Tensor | Array) -> torch.Tensor:
        """Put numbers on this device as float32. MPS has no float64, which is NumPy's default."""
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(values.astype("float32"))
        return values.to(self.torch_device, torch.float32)


def choose_device(name: str) -> Device:
    """Return the device called `name`, or say why it cannot be used. "auto" takes the best."""
    if name == "auto":
        name = _best_available()
    device = torch.device(name)
    if device.type == "cuda":
        return _cuda_device(device)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise FewshotError(
            "MPS was asked for, but it needs macOS on Apple silicon. Set device to auto or cpu."
        )
    return Device(device, name.upper())


def free_memory() -> None:
    """Collect garbage, and hand the GPU's unused memory back to the system."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


@contextmanager
def explaining_out_of_memory(device: Device) -> Iterator[None]:
    """Turn running out of memory into a `FewshotError` with advice, and free the memory."""
    try:
        yield
    except RuntimeError as error:
        if not _is_out_of_memory(error):
            raise
        error.__traceback__ = None  # Its frames hold the tensors.
        free_memory()
        raise FewshotError(
            f"{device.description} ran out of memory. Close other programs that use it, "
            "choose the light preset, or choose another device."
        ) from None


def in_batches(
    compute: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item], batch_size: int
) -> Iterator[Result]:
    """Apply `compute` to all items in batches, halving the batch whenever memory runs out."""
    done = 0
    while done < len(items):
        batch = items[done : done + batch_size]
        try:
            results = compute(batch)
        except RuntimeError as error:
            if len(batch) == 1 or not _is_out_of_memory(error):
                raise
        else:
            yield from results
            done += len(batch)
            continue
        # Outside the handler, where the error no longer holds on to the batch's tensors.
        batch_size = len(batch) // 2
        free_memory()


def _best_available() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _cpu_has_bfloat16() -> bool:
    if not hasattr(torch.cpu, "get_capabilities"):  # An older PyTorch cannot tell.
        return False
    capabilities: Mapping[str, object] = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _cuda_device(device: torch.device) -> Device:
    if not torch.cuda.is_available():
        is_cuda_build = torch.version.cuda is not None
        cause = "PyTorch finds no NVIDIA GPU" if is_cuda_build else "this PyTorch is a CPU build"
        raise FewshotError(f"CUDA was asked for, but {cause}. Set device to auto or cpu.")
    gpu_count = torch.cuda.device_count()
    if (device.index or 0) >= gpu_count:
        raise FewshotError(
            f"There is no {device}: this machine's GPUs are numbered 0 to {gpu_count - 1}."
        )
    capability, _ = torch.cuda.get_device_capability(device)
    precision = torch.bfloat16 if capability >= _FIRST_CAPABILITY_WITH_BFLOAT16 else torch.float16
    description = f"CUDA ({torch.cuda.get_device_name(device)})"
    return Device(device, description, precision, _CUDA_BATCH_SIZE)


def _is_out_of_memory(error: RuntimeError) -> bool:
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)
