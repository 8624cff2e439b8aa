"""Load pretrained networks, keep one of each kind in memory, and prepare their input."""

import json
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import interpolate

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.core.errors import one_line
from napari_fewshot.core.progress import raise_if_cancelled, report
from napari_fewshot.features.device import Device, free_memory
from napari_fewshot.features.importing import importing_libraries
from napari_fewshot.features.weights import CONFIG_FILE, Weights

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel

NetworkType = TypeVar("NetworkType", bound=nn.Module)

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


class _Loaded(NamedTuple):
    """A network in memory, and the key that tells it from others of its kind."""

    key: Hashable
    network: nn.Module


_loaded: dict[str, _Loaded] = {}
_lock = threading.Lock()


def shared_network(
    kind: str,
    weights: Weights,
    device: Device,
    load: Callable[[], NetworkType],
    variant: Hashable = None,
) -> NetworkType:
    """Return the frozen network, calling `load` only if it is not in memory.

    Loading another of the same `kind` frees this one, so do not hold on to it. `variant` tells
    apart networks that are built differently from the same weights.
    """
    key = (weights.version, device.torch_device, variant)
    with _lock:
        if kind in _loaded and _loaded[kind].key != key:
            del _loaded[kind]
            free_memory()
        if kind not in _loaded:
            report(f"Loading {weights.name}")
            # MPA trains a copy, which tensors made in inference mode would not allow.
            with importing_libraries(), torch.inference_mode(False):
                network = load().eval().requires_grad_(False).to(device.torch_device)
            _make_cancellable(network)
            _loaded[kind] = _Loaded(key, network)
        return cast(NetworkType, _loaded[kind].network)


def read_model_type(weights: Weights, accepted: Sequence[str]) -> str:
    """Read the architecture's name from the configuration, and refuse one not in `accepted`."""
    try:
        config = json.loads((weights.path / CONFIG_FILE).read_bytes())
        model_type = config["model_type"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise weights.damaged(f"{CONFIG_FILE}: {one_line(error)}") from error
    if model_type not in accepted:
        raise weights.damaged(f"{model_type}, where {accepted[0]} is needed")
    return str(model_type)


def load_pretrained(
    model_class: "type[PreTrainedModel]",
    weights: Weights,
    edit_config: "Callable[[PreTrainedConfig], None] | None" = None,
    attention: str = "sdpa",
) -> "PreTrainedModel":
    """Load a transformers model, and refuse a file that lacks any of its tensors."""
    with _quiet_transformers():
        try:
            config = model_class.config_class.from_pretrained(weights.path)
            if edit_config is not None:
                edit_config(config)
            network, loading_info = model_class.from_pretrained(
                weights.path,
                config=config,
                dtype=torch.float32,
                attn_implementation=attention,
                use_safetensors=True,
                output_loading_info=True,
            )
        except Exception as error:  # transformers has no one error for a bad file.
            raise weights.damaged(one_line(error)) from error
    missing = loading_info["missing_keys"]
    if missing:
        raise weights.damaged(f"{len(missing)} tensors are missing")
    return network


def resize_to_square(picture: RGBImage, side: int) -> torch.Tensor:
    """Stretch a picture to (3, side, side), with values in 0..1."""
    factor = min(picture.shape[:2]) // (2 * side)
    if factor > 1:
        # Binning a large picture first is several times faster than resizing all of it in floats.
        picture = np.asarray(Image.fromarray(picture).reduce(factor))
    pixels = torch.from_numpy(picture.astype(np.float32)).permute(2, 0, 1)
    resized = interpolate(pixels[None], (side, side), mode="bilinear", antialias=True)[0]
    return resized / 255


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    """Standardise RGB in 0..1 with ImageNet's statistics, as all the networks here expect."""
    mean = _IMAGENET_MEAN.to(pixels.device)
    std = _IMAGENET_STD.to(pixels.device)
    return (pixels - mean) / std


def _make_cancellable(network: nn.Module) -> None:
    """Check for a cancel before each layer, as a large encoder takes most of a minute on a CPU."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            module.register_forward_pre_hook(lambda *_: raise_if_cancelled())


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide transformers' warnings and progress bars inside this block."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
