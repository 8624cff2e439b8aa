"""Load networks, and keep one of each kind in memory."""

import json
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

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
from napari_fewshot.features.weights import Weights

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
_IMAGENET_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

_loaded: dict[str, tuple[Hashable, nn.Module]] = {}
_lock = threading.Lock()


def shared_network(
    kind: str,
    weights: Weights,
    device: Device,
    load: Callable[[], nn.Module],
    variant: Hashable = None,
) -> Any:
    """The frozen network, loaded once. Loading another of its `kind` frees it, so do not hold on to it."""
    key = (weights.version, device.torch_device, variant)
    with _lock:
        if kind in _loaded and _loaded[kind][0] != key:
            del _loaded[kind]
            free_memory()
        if kind not in _loaded:
            report(f"Loading {weights.name}")
            with importing_libraries(), torch.inference_mode(False):
                network = load().eval().requires_grad_(False).to(device.torch_device)
            # A large encoder takes most of a minute on a CPU, and Cancel must not wait for that.
            for module in network.modules():
                if isinstance(module, nn.Linear | nn.Conv2d):
                    module.register_forward_pre_hook(lambda *_: raise_if_cancelled())
            _loaded[kind] = (key, network)
        return _loaded[kind][1]


def read_model_type(weights: Weights, accepted: Sequence[str]) -> str:
    try:
        model_type = json.loads((weights.path / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise weights.damaged(f"config.json: {one_line(error)}") from error
    if model_type not in accepted:
        raise weights.damaged(f"{model_type}, where {accepted[0]} is needed")
    return str(model_type)


def load_pretrained(
    model_class: Any,
    weights: Weights,
    adjust: Callable[[Any], None] = lambda _: None,
    attention: str = "sdpa",
) -> Any:
    """A transformers model with every weight in place. `adjust` may edit its configuration first."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        config = model_class.config_class.from_pretrained(weights.path)
        adjust(config)
        info: Mapping[str, Any]
        network, info = model_class.from_pretrained(
            weights.path,
            config=config,
            dtype=torch.float32,
            attn_implementation=attention,
            use_safetensors=True,
            output_loading_info=True,
        )
    except Exception as error:  # transformers has no one error for a bad file.
        raise weights.damaged(one_line(error)) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if info["missing_keys"]:
        raise weights.damaged(f"{len(info['missing_keys'])} tensors are missing")
    return network


def stretch(picture: RGBImage, side: int) -> torch.Tensor:
    """(3, side, side), in 0..1."""
    if (
        factor := min(picture.shape[:2]) // (2 * side)
    ) > 1:  # Several times quicker than all of it in floats.
        picture = np.asarray(Image.fromarray(picture).reduce(factor))
    pixels = torch.from_numpy(picture.astype(np.float32)).permute(2, 0, 1)
    return interpolate(pixels[None], (side, side), mode="bilinear", antialias=True)[0] / 255


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels - _IMAGENET_MEAN.to(pixels.device)) / _IMAGENET_DEVIATION.to(pixels.device)
