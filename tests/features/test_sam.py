import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import iou, scene

from napari_fewshot import FewshotError
from napari_fewshot.features.device import choose_device
from napari_fewshot.features.sam import Sam
from napari_fewshot.features.weights import find_weights

# From transformers' names back to the original ones.
RENAMES = [
    (
        r"^shared_image_embedding.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
    (r"^vision_encoder", "image_encoder"),
    (r"image_encoder.layers", "image_encoder.blocks"),
    (r"patch_embed.projection", "patch_embed.proj"),
    (r"neck.conv(\d)", lambda match: f"neck.{2 * int(match[1]) - 2}"),
    (r"neck.layer_norm(\d)", lambda match: f"neck.{2 * int(match[1]) - 1}"),
    (r"\.mask_embed.conv(\d)", lambda match: f".mask_downscaling.{3 * int(match[1]) - 3}"),
    (r"\.mask_embed.layer_norm(\d)", lambda match: f".mask_downscaling.{3 * int(match[1]) - 2}"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"upscale_conv(\d)", lambda match: f"output_upscaling.{3 * int(match[1]) - 3}"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"layer_norm", "norm"),
    (r"(mlps.\d|head).layers.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
]


def original_name(name):
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def iou_of_a_click_on_the_disc(sam):
    image, labels = scene(0)
    centre = np.argwhere(labels == 3).mean(axis=0, keepdims=True) / labels.shape * sam.side
    logits = sam.prompt(sam.encode([image])[0], centre, best_of_three=True)
    return iou(
        torch.nn.functional.interpolate(logits[None, None], labels.shape, mode="bilinear")[0, 0],
        labels == 3,
    )


@pytest.mark.parametrize(
    ("name", "side"), [("facebook/sam-vit-base", 224), ("facebook/sam2.1-hiera-tiny", 256)]
)
def test_both_generations_run_below_their_trained_size(name, side):
    assert iou_of_a_click_on_the_disc(Sam(name, side, choose_device("cpu"))) > 0.9


def test_a_checkpoint_in_the_original_layout_segments(tmp_path):
    state = load_file(find_weights("facebook/sam-vit-base").path / "model.safetensors")
    state.pop("prompt_encoder.shared_embedding.positional_embedding", None)
    torch.save(
        {"model": {original_name(name): value for name, value in state.items()}},
        tmp_path / "tuned.pth",
    )
    sam = Sam(str(tmp_path / "tuned.pth"), 224, choose_device("cpu"))
    assert sam.side == 1024
    assert iou_of_a_click_on_the_disc(sam) > 0.9


class RunsCode:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled",)


@pytest.mark.parametrize(
    ("content", "message"), [(RunsCode(), "plain weights"), ({"a": torch.ones(1)}, "not SAM")]
)
def test_a_foreign_checkpoint_is_refused_and_runs_no_code(tmp_path, content, message):
    torch.save(content, tmp_path / "other.pth")
    with pytest.raises(FewshotError, match=message):
        Sam(str(tmp_path / "other.pth"), 1024, choose_device("cpu")).encode([scene(0)[0]])
