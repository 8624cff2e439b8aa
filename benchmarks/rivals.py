"""The napari plugins that we compare with. Each function takes (image, mask) pairs and returns a predictor.

    pip install napari-convpaint==1.2.0 opencv-python-headless && pip install --no-deps napari-dinosim==0.1.5

Use an environment of their own, as OpenCV can clash with napari's Qt. Their usual networks come from the model hub.
"""

from functools import cache, partial

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from scipy.ndimage import distance_transform_edt

from napari_fewshot.images.labels import resize_mask

LABELLED_PIXELS = 4000


class Backbone(torch.nn.Module):
    """DINOv2-S as torch.hub presents it. Set `memo` to a dict to encode each image once, where time is not measured."""

    patch_size, memo = 14, None

    def __init__(self):
        from transformers import AutoModel

        super().__init__()
        self.vit = AutoModel.from_pretrained("facebook/dinov2-with-registers-small").requires_grad_(
            False
        )

    def forward_features(self, batch):
        memo, key = {} if Backbone.memo is None else Backbone.memo, hash(batch.numpy().tobytes())
        if key not in memo:
            memo[key] = self.vit(batch).last_hidden_state[
                :, 1 + self.vit.config.num_register_tokens :
            ]
        return {"x_norm_patchtokens": memo[key].clone()}


_backbone = cache(lambda: Backbone().eval())


@cache
def _vgg():
    from torchvision.models import vgg16

    network = vgg16().eval()
    stored = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    network.load_state_dict(
        {name: each for name, each in stored.items() if "features" in name}, strict=False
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
    """Convpaint wants sparse labels: random pixels in each side's proportion, but a tenth at least."""
    from napari_convpaint import ConvpaintModel, feature_extractors

    feature_extractors.Dinov2Features.create_model = staticmethod(lambda _: _backbone())
    feature_extractors.Hookmodel.create_model = staticmethod(_vgg_without_hooks)
    model, random, sparse = ConvpaintModel(**choice), np.random.default_rng(0), []
    model.set_params(channel_mode="rgb")
    model.lock_device("cpu")
    for _, mask in references:
        dense = resize_mask(mask, (side, side)).astype(np.uint8) + 1
        sparse.append(np.zeros_like(dense))
        for value in (1, 2):
            count = LABELLED_PIXELS / len(references) * max((dense == value).mean(), 0.1)
            sparse[-1].flat[random.permutation(np.flatnonzero(dense == value))[: int(count)]] = (
                value
            )
    model.train([np.moveaxis(_square(image, side), -1, 0) for image, _ in references], sparse)
    return lambda image: model.segment(np.moveaxis(_square(image, side), -1, 0)) == 2


def dinosim(references, side=518):
    """DINOSim wants clicks and a threshold: three deep inside each mask, and the best one on the references."""
    from napari_dinosim import utils

    pipeline = utils.DINOSim_pipeline(
        _backbone(), 14, torch.device("cpu"), utils.get_img_processing_f(side), 384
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

    masks, random, clicks = (
        np.stack([resize_mask(m, (side, side)) for _, m in references]),
        np.random.default_rng(0),
        [],
    )
    for number, depth in enumerate(map(distance_transform_edt, masks)):
        clicks += [
            (number, x, y)
            for y, x in random.choice(np.argwhere(depth >= 0.4 * depth.max()), 3).tolist()
        ]
    own = distances([image for image, _ in references], clicks)
    ious = {
        cut: (masks & (own < cut)).sum() / (masks | (own < cut)).sum()
        for cut in np.arange(0.05, 1, 0.05)
    }
    return lambda image: distances([image])[0] < max(ious, key=ious.get)


RIVALS = {
    "convpaint-dino": partial(convpaint, side=448, alias="dinov2"),
    "convpaint-vgg": partial(convpaint, side=400),
    "convpaint-combined": partial(convpaint, side=448, fe_name="combo_dino_vgg"),
    "dinosim": dinosim,
}
