"""ResNet-50 up to stage 3, which is dilated: output stride 8, 1024 channels."""

from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from napari_fewshot.core.errors import one_line
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.networks import shared_network


class ResNetStem(Encoder):
    """The embedding is the output of stage 1, the last that is never trained: (256, side / 4, side / 4)."""

    @property
    def network(self) -> Any:
        return shared_network("resnet", self.weights, self.device, self._load)

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        network = self.network
        return [network.layer1(network.maxpool(network.relu(network.bn1(network.conv1(pixels)))))]

    def _load(self) -> nn.Module:
        from torchvision.models import resnet50

        with torch.device("meta"):  # Skips the random initialisation.
            network: nn.Module = resnet50(replace_stride_with_dilation=[False, True, True])
        try:
            network.load_state_dict(load_file(self.weights.path / "model.safetensors"), assign=True)
        except (SafetensorError, OSError, RuntimeError) as error:
            raise self.weights.damaged(
                f"not a ResNet-50 in torchvision's layout: {one_line(error)}"
            ) from error
        del network.layer4, network.fc
        return network.float()
