"""Run the napari plugins that we compare with.

Each function takes (image, mask) pairs, and returns the function that segments an image.

    pip install napari-convpaint==1.2.0 opencv-python-headless
    pip install --no-deps napari-dinosim==0.1.5

Use an environment of their own, as OpenCV can clash with napari's Qt. Their usual networks come
from the model hub.
"""

from functools import cache, partial

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from scipy.ndimage import distance_transform_edt

from napari_fewshot.core.labels import resize_mask

LABELLED_PIXELS = 4000
MIN_LABELLED_SHARE = 0.1
CLICKS = 3
MIN_CLICK_DEPTH = 0.4  # As a share of the distance from the mask's outline to its deepest pixel.
THRESHOLDS = np.arange(0.05, 1, 0.05)
PATCH_SIZE = 14
EMBEDDING_SIZE = 384


class Backbone(torch.nn.Module):
    """DINOv2-S as torch.hub presents it."""

    patch_size = PATCH_SIZE
    memo = None
    """Set it to a dict to encode each image once, where time is not measured."""

    def __init__(self):
        from transformers import AutoModel

        super().__init__()
        self.vit = AutoModel.from_pretrained("facebook/dinov2-with-registers-small")
        self.vit.requires_grad_(False)

    def forward_features(self, batch):
        """Return the patch tokens of a batch."""
        memo = {} if Backbone.memo is None else Backbone.memo
        key = hash(batch.numpy().tobytes())
        if key not in memo:
            first_patch = 1 + self.vit.config.num_register_tokens
            memo[key] = self.vit(batch).last_hidden_state[:, first_patch:]
        return {"x_norm_patchtokens": memo[key].clone()}


@cache
def _backbone():
    return Backbone().eval()


@cache
def _vgg():
    from torchvision.models import vgg16

    network = vgg16().eval()
    stored = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    network.load_state_dict(
        {name: tensor for name, tensor in stored.items() if "features" in name}, strict=False
    )
    return network


def _vgg_without_hooks(_):
    for layer in _vgg().features:
        layer._forward_hooks.clear()
    return _vgg()


def _square(image, side):
    return np.array(
        Image.fromarray(image).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    )


def convpaint(references, side, **choice):
    """Train Convpaint on sparse labels: random pixels of each side, in about its proportion."""
    from napari_convpaint import ConvpaintModel, feature_extractors

    feature_extractors.Dinov2Features.create_model = staticmethod(lambda _: _backbone())
    feature_extractors.Hookmodel.create_model = staticmethod(_vgg_without_hooks)
    model = ConvpaintModel(**choice)
    model.set_params(channel_mode="rgb")
    model.lock_device("cpu")
    random = np.random.default_rng(0)
    sparse = []
    for _, mask in references:
        dense = np.where(resize_mask(mask, (side, side)), 2, 1)
        labels = np.zeros(dense.shape, np.uint8)
        for value in (1, 2):
            share = max((dense == value).mean(), MIN_LABELLED_SHARE)
            count = int(LABELLED_PIXELS / len(references) * share)
            chosen = random.permutation(np.flatnonzero(dense == value))[:count]
            labels.flat[chosen] = value
        sparse.append(labels)
    model.train([np.moveaxis(_square(image, side), -1, 0) for image, _ in references], sparse)
    return lambda image: model.segment(np.moveaxis(_square(image, side), -1, 0)) == 2


def dinosim(references, side=518):
    """Give DINOSim clicks deep inside each mask, and the threshold that suits the references."""
    from napari_dinosim import utils

    pipeline = utils.DINOSim_pipeline(
        _backbone(),
        PATCH_SIZE,
        torch.device("cpu"),
        utils.get_img_processing_f(side),
        EMBEDDING_SIZE,
    )
    weights = torch.tensor(utils.gaussian_kernel(3, 1), dtype=torch.float32)

    def smooth(grid):
        return utils.torch_convolve(grid, weights)

    def distances(images, clicks=None):
        stack = np.stack([_square(image, side) for image in images])
        pipeline.pre_compute_embeddings(
            stack, overlap=(0, 0), crop_shape=stack.shape[1:], verbose=False, batch_size=1
        )
        if clicks:
            pipeline.set_reference_vector(clicks, filter=smooth)
        coarse = pipeline.get_ds_distances_sameRef(verbose=False)
        return np.asarray(pipeline.distance_post_processing(coarse, smooth, "bilinear"))[..., 0]

    masks = np.stack([resize_mask(mask, (side, side)) for _, mask in references])
    random = np.random.default_rng(0)
    clicks = []
    for number, mask in enumerate(masks):
        depth = distance_transform_edt(mask)
        deep_pixels = np.argwhere(depth >= MIN_CLICK_DEPTH * depth.max())
        clicks += [(number, x, y) for y, x in random.choice(deep_pixels, CLICKS).tolist()]
    reference_distances = distances([image for image, _ in references], clicks)

    def iou_at(threshold):
        found = reference_distances < threshold
        return (masks & found).sum() / (masks | found).sum()

    best_threshold = max(THRESHOLDS, key=iou_at)
    return lambda image: distances([image])[0] < best_threshold


RIVALS = {
    "convpaint-dino": partial(convpaint, side=448, alias="dinov2"),
    "convpaint-vgg": partial(convpaint, side=400),
    "convpaint-combined": partial(convpaint, side=448, fe_name="combo_dino_vgg"),
    "dinosim": dinosim,
}
