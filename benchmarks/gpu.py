"""Run every method and preset on a GPU, time each stage, and compare the masks with the CPU's.

    python benchmarks/gpu.py                  # Downloads the weights, about 5 GB.
    python benchmarks/gpu.py --pack DIR       # Prepares under 60 MB for an offline machine.
    python benchmarks/gpu.py --weights DIR    # Runs there.

It needs neither napari nor Qt. It prints a Markdown table, and exits with 1 if a row fails or if
its masks disagree. A pack holds only the default backbone. The other networks get random weights,
which time the same, but whose masks mean nothing and are not judged.
"""

import argparse
import json
import shutil
import sys
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from napari_fewshot import FewshotError, fit, load
from napari_fewshot.core.arrays import Array
from napari_fewshot.core.errors import one_line
from napari_fewshot.features import dino, resnet, sam
from napari_fewshot.features.cache import embeddings
from napari_fewshot.features.device import Device, choose_device
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.pins import PINS
from napari_fewshot.features.weights import CONFIG_FILE, TENSOR_FILE, find_weights
from napari_fewshot.methods import METHODS
from napari_fewshot.sample import coins

ROWS = [
    f"{name}-{preset}"
    for name, method in METHODS.items()
    for preset in ("light", *method.settings.PRESETS)
]
COLUMNS = [
    "Row",
    "Weights",
    "Load, s",
    "Fit, s",
    "Encode, ms a plane",
    "Heads and prompts, ms a plane",
    "The rest, ms a plane",
    "Planes a second",
    "Peak GPU memory, MB",
    "IoU with the CPU",
    "Result",
]
PACKED_NETWORK = "facebook/dinov2-with-registers-small"
MODEL_CLASSES = {
    "dinov2": "Dinov2Model",
    "dinov2_with_registers": "Dinov2WithRegistersModel",
    "sam": "SamModel",
    "sam2_video": "Sam2Model",
}
COMPARED_PLANES = 2
MIN_IOU = 0.95


@dataclass(frozen=True)
class Measurement:
    """One row's run on the device. Times are in seconds, and from `encode` on for all planes."""

    load: float
    fit: float
    encode: float
    score: float
    """Including `encode`."""
    predict: float
    """Including `score`."""
    peak_bytes: int | None
    masks: Array


class Stopwatch:
    """Add up the time spent in named stages, waiting for the GPU at both ends of each."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count this block towards `stage`."""
        start = self._now()
        yield
        self.seconds[stage] += self._now() - start

    @contextmanager
    def timing_calls(self, stage: str, owner: object, name: str) -> Iterator[None]:
        """Count every call of the function `owner.name` inside this block towards `stage`."""
        function: Callable[..., object] = getattr(owner, name)

        def timed(*arguments: object, **options: object) -> object:
            with self.timing(stage):
                return function(*arguments, **options)

        with patch.object(owner, name, timed):
            yield

    def _now(self) -> float:
        if self._device.is_cuda:
            torch.cuda.synchronize(self._device.torch_device)
        elif self._device.torch_device.type == "mps":
            torch.mps.synchronize()
        return perf_counter()


def write_pack(pack: Path) -> None:
    """Write every pinned network's configuration, and the default backbone in half precision."""
    for name, pin in PINS.items():
        (pack / name).mkdir(parents=True, exist_ok=True)
        config = hf_hub_download(name, CONFIG_FILE, revision=pin.commit)
        shutil.copyfile(config, pack / name / CONFIG_FILE)
    tensors = load_file(find_weights(PACKED_NETWORK).path / TENSOR_FILE)
    halved = {name: tensor.half() for name, tensor in tensors.items()}
    save_file(halved, pack / PACKED_NETWORK / TENSOR_FILE, {"format": "pt"})
    size = sum(file.stat().st_size for file in pack.rglob("*") if file.is_file())
    print(f"{pack} holds {size / 1e6:.0f} MB.")


def write_random_weights(config_folder: Path, folder: Path) -> None:
    """Write a model folder with seeded random weights for the configured architecture."""
    import transformers
    from torchvision.models import resnet50

    torch.manual_seed(0)
    config = json.loads((config_folder / CONFIG_FILE).read_bytes())
    if config.get("architecture") == "resnet50":
        shutil.copytree(config_folder, folder)
        save_file(resnet50().state_dict(), folder / TENSOR_FILE)
        return
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model_class = getattr(transformers, MODEL_CLASSES[config["model_type"]])
    model = model_class(model_class.config_class.from_pretrained(config_folder))
    model.save_pretrained(folder, max_shard_size="100GB")


def unpack(networks: dict[str, str], pack: Path, scratch: Path) -> tuple[dict[str, str], bool]:
    """Give each option a local folder for its network, and tell whether any weights are random."""
    folders = {}
    is_random = False
    for option, name in networks.items():
        folder = pack / name
        if not (folder / TENSOR_FILE).is_file():
            is_random = True
            folder = scratch / name
            write_random_weights(pack / name, folder)
        folders[option] = str(folder)
    return folders, is_random


def sample_data(plane_count: int) -> tuple[list[tuple[Array, Array]], Array]:
    """Return one reference and a stack of targets, which all differ so that none is cached."""
    stack, labels = coins()
    others = stack[1:]
    targets = []
    for index in range(plane_count):
        shift, source = divmod(index, len(others))
        targets.append(np.roll(others[source], shift, axis=1))
    return [(stack[0], labels[0])], np.stack(targets)


def measure(
    method: str, options: dict[str, str], device_name: str, plane_count: int, scratch: Path
) -> Measurement:
    """Warm up, then fit, save, load and predict on the device, with no embedding cached."""
    device = choose_device(device_name)
    references, targets = sample_data(plane_count)
    watch = Stopwatch(device)

    embeddings.clear()
    with ExitStack() as stack:
        for module in (dino, resnet, sam):
            stack.enter_context(watch.timing_calls("load", module, "shared_network"))
        warm_up = fit(references, method, device=device_name, **options)
        warm_up.predict(targets[: device.batch_size])
    del warm_up
    embeddings.clear()
    if device.is_cuda:
        torch.cuda.reset_peak_memory_stats(device.torch_device)

    with watch.timing("fit"):
        segmenter = fit(references, method, device=device_name, **options)
    segmenter.save(scratch / "saved.fewshot")
    segmenter = load(scratch / "saved.fewshot", device=device_name)
    with (
        watch.timing_calls("encode", Encoder, "encode"),
        watch.timing_calls("score", METHODS[method].model, "score"),
        watch.timing("predict"),
    ):
        masks = segmenter.predict(targets)
    peak_bytes = torch.cuda.max_memory_allocated(device.torch_device) if device.is_cuda else None
    return Measurement(**watch.seconds, peak_bytes=peak_bytes, masks=masks)


def iou_with_cpu(method: str, options: dict[str, str], masks: Array) -> float:
    """Fit again on the CPU, and compare the first few masks. Two empty results score 0.

    The CPU's networks replace the GPU's, which so do not count towards the next row's memory.
    """
    found = masks[:COMPARED_PLANES] > 0
    references, targets = sample_data(len(found))
    embeddings.clear()
    expected = fit(references, method, device="cpu", **options).predict(targets) > 0
    return float((found & expected).sum() / max((found | expected).sum(), 1))


def run_row(row: str, arguments: argparse.Namespace, scratch: Path) -> tuple[list[str], bool]:
    """Return a row's cells, and whether it passed."""
    method, preset = row.split("-")
    settings = METHODS[method].settings.checked({"preset": preset}).with_preset(on_cuda=False)
    options = {"preset": preset}
    is_random = False
    if arguments.weights is None:
        for name in settings.networks().values():
            find_weights(name)  # So that no download is timed.
    else:
        folders, is_random = unpack(settings.networks(), arguments.weights, scratch)
        options.update(folders)

    planes = arguments.planes
    measured = measure(method, options, arguments.device, planes, scratch)
    iou = iou_with_cpu(method, options, measured.masks)
    if is_random:
        result = "ran"
    elif iou >= MIN_IOU:
        result = "agrees"
    else:
        result = "DISAGREES"
    stages = [measured.encode, measured.score - measured.encode, measured.predict - measured.score]
    cells = [
        row,
        "random" if is_random else "real",
        f"{measured.load:.1f}",
        f"{measured.fit:.2f}",
        *(f"{1000 * seconds / planes:.1f}" for seconds in stages),
        f"{planes / measured.predict:.1f}",
        "-" if measured.peak_bytes is None else f"{measured.peak_bytes / 1e6:.0f}",
        f"{iou:.3f}",
        result,
    ]
    return cells, is_random or iou >= MIN_IOU


def print_row(cells: list[str]) -> None:
    """Print one line of the table at once, so that a run which is cut short keeps its rows."""
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    """Read and check the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--pack", type=Path, metavar="DIR", help="write a pack, and stop")
    source.add_argument("--weights", type=Path, metavar="DIR", help="use a pack, and no network")
    parser.add_argument("--device", default="cuda", help="cuda (the default), cuda:N, mps or cpu")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="by default, all")
    parser.add_argument("--planes", type=int, default=32, help="how many to time (32)")
    arguments = parser.parse_args()
    if arguments.planes < 1:
        parser.error("--planes must be at least 1")
    if arguments.weights and not (arguments.weights / PACKED_NETWORK / TENSOR_FILE).is_file():
        parser.error(f"{arguments.weights} was not written by --pack")
    return arguments


def main() -> int:
    """Run the command, and return its exit status."""
    arguments = parse_arguments()
    if arguments.pack:
        write_pack(arguments.pack)
        return 0
    try:
        device = choose_device(arguments.device)
    except FewshotError as error:
        print(error, file=sys.stderr)
        return 1
    print(
        f"{device.description}, {torch.get_num_threads()} CPU threads, "
        f"PyTorch {torch.__version__}, {arguments.planes} planes\n"
    )
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    status = 0
    for row in arguments.rows:
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                cells, passed = run_row(row, arguments, Path(scratch))
        except Exception as error:  # Whatever went wrong, the other rows are still wanted.
            traceback.print_exc()
            blanks = ["-"] * (len(COLUMNS) - 2)
            cells = [row, *blanks, f"FAILED: {one_line(error)}".replace("|", "/")]
            passed = False
        print_row(cells)
        if not passed:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
