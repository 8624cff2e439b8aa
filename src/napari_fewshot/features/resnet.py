"""Encode pictures with the first, frozen stage of a dilated ResNet-50."""

from typing import TYPE_CHECKING

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from napari_fewshot.core.errors import one_line
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import shared_network
from napari_fewshot.features.weights import TENSOR_FILE

if TYPE_CHECKING:
    from torchvision.models import ResNet

OUTPUT_STRIDE = 8
"""Of stage 3, which is dilated."""


class ResNetStem(Encoder):
    """Encode a picture as the output of stage 1: (256, side / 4, side / 4).

    That is the last stage that MPA never trains.
    """

    @property
    def network(self) -> "ResNet":
        """The frozen network up to stage 3, loaded when first needed."""
        return shared_network("resnet", self.weights, self.device, self._load)

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        """Run the stem and stage 1."""
        network = self.network
        stem = network.relu(network.bn1(network.conv1(pixels)))
        return [network.layer1(network.maxpool(stem))]

    def _load(self) -> "ResNet":
        from torchvision.models import resnet50

        with torch.device("meta"):  # Skips the random initialisation.
            network = resnet50(replace_stride_with_dilation=[False, True, True])
        try:
            network.load_state_dict(load_file(self.weights.path / TENSOR_FILE), assign=True)
        except (SafetensorError, OSError, RuntimeError) as error:
            raise self.weights.damaged(
                f"not a ResNet-50 in torchvision's layout: {one_line(error)}"
            ) from error
        del network.layer4
        del network.fc
        return network.float()
