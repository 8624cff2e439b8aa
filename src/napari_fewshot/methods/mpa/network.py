"""The encoder, cut in two: a frozen part whose output is cached, and a private head that is trained."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.features.device import Device
from napari_fewshot.features.dino import PATCH_SIDE, DinoQuarters
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.resnet import ResNetStem
from napari_fewshot.methods.mpa.prototypes import Features
from napari_fewshot.methods.mpa.settings import MpaSettings

_ADAPTER_WIDTH = 128
_PREFIX = "head."


class LaterStages(nn.Module):
    """ResNet stages 2 and 3 without the last ReLU. BatchNorm stays frozen."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        blocks = deepcopy([*resnet.layer2, *resnet.layer3])  # Other runs share the original.
        self.blocks, self.last = nn.Sequential(*blocks[:-1]), blocks[-1]
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(
                    memory_format=torch.channels_last
                )
                module.requires_grad_()

    def forward(self, stem: Tensor) -> Tensor:
        last, skip = self.last, self.blocks(stem.contiguous(memory_format=torch.channels_last))
        hidden = last.bn2(last.conv2(last.bn1(last.conv1(skip)).relu())).relu()
        features: Tensor = last.bn3(last.conv3(hidden)) + skip
        return features.movedim(1, -1)


class Adapter(nn.Module):
    """A linear map of DINOv2's tokens. Until it is started, it has no weight and changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.weight: nn.Parameter | None
        self.register_parameter("weight", None)

    def start(self, tokens: Tensor) -> None:
        """Project on the main directions of (patches, channels): nearly the same cosines, at a sixth of the cost."""
        basis = torch.randn(
            tokens.shape[1], _ADAPTER_WIDTH, generator=torch.Generator().manual_seed(0)
        )
        for _ in range(3):
            basis = torch.linalg.qr(tokens.T @ (tokens @ basis)).Q
        self.weight = nn.Parameter(basis.contiguous())

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens if self.weight is None else tokens @ self.weight


class Network:
    def __init__(self, settings: MpaSettings, device: Device) -> None:
        is_resnet = settings.encoder == "resnet50"
        stride = 8 if is_resnet else PATCH_SIDE
        grid = round(settings.size / stride)
        self.device, self.side = device, grid * stride
        self.truth_side = 4 * grid
        """Logits are upsampled to this for the loss."""
        self.frozen: Encoder
        self.head: LaterStages | Adapter
        if is_resnet:
            stem = ResNetStem(settings.backbone, self.side, device, settings.cache_dir)
            self.frozen, self.head = stem, LaterStages(stem.network)
        else:
            self.frozen, self.head = (
                DinoQuarters(settings.backbone, self.side, device, settings.cache_dir),
                Adapter(),
            )

    def embed(self, pictures: Sequence[RGBImage]) -> list[Tensor]:
        embeddings = [embedding for (embedding,) in self.frozen.encode(pictures)]
        if isinstance(self.head, Adapter):
            # The last two quarters only. With the early blocks too, it learns one picture's colours and grain.
            return [each.chunk(2, dim=-1)[1] for each in embeddings]
        return embeddings

    def features(self, embeddings: Sequence[Tensor]) -> list[Features]:
        """All in one batch. Only the head runs in reduced precision."""
        if not embeddings:
            return []
        with self.device.autocast():
            grids = self.head(torch.stack([self.device.tensor(each) for each in embeddings]))
        return [Features(grid) for grid in grids.float()]

    def start_training(
        self, examples: Iterable[Tensor], learning_rate: float
    ) -> torch.optim.Optimizer:
        """`examples` are embeddings like those to come. They are read only if an adapter must be started."""
        if isinstance(self.head, Adapter) and self.head.weight is None:
            self.head.start(torch.cat([each.flatten(0, 1).float() for each in examples]))
            self.head.to(self.device.torch_device)
        return torch.optim.SGD(
            self._trained().values(), learning_rate, momentum=0.9, weight_decay=5e-4
        )

    def weights(self) -> NamedArrays:
        return {name: weight.detach().cpu().numpy() for name, weight in self._trained().items()}

    def load_weights(self, arrays: NamedArrays) -> None:
        stored = {
            name: self.device.tensor(array)
            for name, array in arrays.items()
            if name.startswith(_PREFIX)
        }
        if isinstance(self.head, Adapter) and f"{_PREFIX}weight" in stored:
            self.head.weight = nn.Parameter(stored[f"{_PREFIX}weight"])
        trained = self._trained()
        if {name: each.shape for name, each in stored.items()} != {
            name: each.shape for name, each in trained.items()
        }:
            raise FewshotError("The stored weights are for another encoder.")
        with torch.no_grad():
            for name, weight in trained.items():
                weight.copy_(stored[name])

    def _trained(self) -> dict[str, nn.Parameter]:
        return {
            _PREFIX + name: weight
            for name, weight in self.head.named_parameters()
            if weight.requires_grad
        }
