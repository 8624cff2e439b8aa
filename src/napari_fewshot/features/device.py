"""Where the networks run, and at what precision."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from napari_fewshot.core.errors import FewshotError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    description: str
    precision: torch.dtype = torch.float32
    batch_size: int = 1
    """On a CPU a batch gains nothing, and delays the first result."""

    @property
    def is_cuda(self) -> bool:
        return self.torch_device.type == "cuda"

    def quickest(self) -> "Device":
        """In bfloat16 on a CPU that has instructions for it, which about halves the time of a network."""
        has: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
        is_native = self.torch_device.type == "cpu" and (
            has.get("avx512_bf16") or has.get("amx_bf16")
        )
        return replace(self, precision=torch.bfloat16) if is_native else self

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == torch.float32:
            return nullcontext()
        return torch.autocast(self.torch_device.type, self.precision)

    def tensor(self, values: Any) -> torch.Tensor:
        """Numbers on this device, as float32: MPS has no float64, which NumPy makes by default."""
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(values.astype("float32"))
        return values.to(self.torch_device, torch.float32)  # type: ignore[no-any-return]


def choose_device(name: str) -> Device:
    if name == "auto":
        name = (
            "cuda"
            if torch.cuda.is_available()
            else "mps"
            if torch.backends.mps.is_available()
            else "cpu"
        )
    device = torch.device(name)
    if device.type == "cuda":
        return _cuda(device)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise FewshotError(
            "MPS was asked for, but it needs macOS on Apple silicon. Set device to auto or cpu."
        )
    return Device(device, name.upper())


def _cuda(device: torch.device) -> Device:
    if not torch.cuda.is_available():
        cause = (
            "PyTorch finds no NVIDIA GPU" if torch.version.cuda else "this PyTorch is a CPU build"
        )
        raise FewshotError(f"CUDA was asked for, but {cause}. Set device to auto or cpu.")
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise FewshotError(
            f"There is no {device}: this machine's GPUs are numbered 0 to {count - 1}."
        )
    has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    description = f"CUDA ({torch.cuda.get_device_name(device)})"
    return Device(
        device, description, torch.bfloat16 if has_bfloat16 else torch.float16, batch_size=4
    )


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def _is_out_of_memory(error: RuntimeError) -> bool:
    # MPS and the CPU allocator raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError) or any(
        phrase in str(error) for phrase in phrases
    )


@contextmanager
def explaining_out_of_memory(device: Device) -> Iterator[None]:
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
    compute: Callable[[Sequence[Item]], Sequence[Outcome]], items: Sequence[Item], size: int
) -> Iterator[Outcome]:
    """`compute` over all items, halving the batch whenever memory runs out."""
    done = 0
    while done < len(items):
        batch = items[done : done + size]
        try:
            outcomes = compute(batch)
        except RuntimeError as error:
            if len(batch) == 1 or not _is_out_of_memory(error):
                raise
        else:
            yield from outcomes
            done += len(batch)
            continue
        size = len(batch) // 2
        free_memory()
