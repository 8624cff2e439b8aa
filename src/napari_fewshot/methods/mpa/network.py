"""MPA's network, cut in two: a frozen encoder whose output is cached, and a head to train."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.features.device import Device
from napari_fewshot.features.dino import PATCH_SIDE, DinoQuarters
from napari_fewshot.features.encoder import Encoder
from napari_fewshot.features.resnet import OUTPUT_STRIDE, ResNetStem
from napari_fewshot.methods.mpa.prototypes import Features
from napari_fewshot.methods.mpa.settings import MpaSettings

if TYPE_CHECKING:
    from torchvision.models import ResNet

_ADAPTER_WIDTH = 128
_POWER_ITERATIONS = 3
_LABEL_CELLS_PER_FEATURE = 4  # Along each side.
_MOMENTUM = 0.9
_WEIGHT_DECAY = 5e-4
_STORED_PREFIX = "head."


class LaterStages(nn.Module):
    """The head for a ResNet: stages 2 and 3, without the last ReLU. BatchNorm stays frozen."""

    def __init__(self, resnet: "ResNet") -> None:
        super().__init__()
        blocks = deepcopy([*resnet.layer2, *resnet.layer3])  # Other runs share the original.
        self.blocks = nn.Sequential(*blocks[:-1])
        self.last = blocks[-1]
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = _channels_last(module.weight.data)
                module.requires_grad_()

    def forward(self, stem: Tensor) -> Tensor:
        """Map stage 1's output to features: (batch, rows, columns, channels)."""
        shortcut = self.blocks(_channels_last(stem))
        # The last block is written out, to leave out its final ReLU.
        last = self.last
        hidden = last.bn1(last.conv1(shortcut)).relu()
        hidden = last.bn2(last.conv2(hidden)).relu()
        features: Tensor = last.bn3(last.conv3(hidden)) + shortcut
        return features.movedim(1, -1)


class Adapter(nn.Module):
    """The head for DINOv2: a linear map of its tokens. Until initialised, it changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.weight: nn.Parameter | None
        self.register_parameter("weight", None)

    def initialise(self, tokens: Tensor) -> None:
        """Start as the projection on the main directions of `tokens`, (patches, channels).

        That gives nearly the same cosines, at a sixth of the cost.
        """
        generator = torch.Generator().manual_seed(0)
        basis = torch.randn(tokens.shape[1], _ADAPTER_WIDTH, generator=generator)
        for _ in range(_POWER_ITERATIONS):
            basis = torch.linalg.qr(tokens.T @ (tokens @ basis)).Q
        self.weight = nn.Parameter(basis.contiguous())

    def forward(self, tokens: Tensor) -> Tensor:
        """Map tokens to features: (batch, rows, columns, channels)."""
        return tokens if self.weight is None else tokens @ self.weight


class Network:
    """The frozen encoder, which all runs share, and this run's own head."""

    def __init__(self, settings: MpaSettings, device: Device) -> None:
        is_resnet = settings.encoder == "resnet50"
        stride = OUTPUT_STRIDE if is_resnet else PATCH_SIDE
        grid = round(settings.size / stride)
        self.device = device
        self.side = grid * stride
        """Of the input, in pixels."""
        self.label_side = _LABEL_CELLS_PER_FEATURE * grid
        """Logits are upsampled to this for the loss."""
        self.frozen: Encoder
        self.head: LaterStages | Adapter
        if is_resnet:
            stem = ResNetStem(settings.backbone, self.side, device, settings.cache_dir)
            self.frozen = stem
            self.head = LaterStages(stem.network)
        else:
            self.frozen = DinoQuarters(settings.backbone, self.side, device, settings.cache_dir)
            self.head = Adapter()

    def embed(self, pictures: Sequence[RGBImage]) -> list[Tensor]:
        """Run the frozen encoder, and return the head's input for each picture."""
        embeddings = [embedding for (embedding,) in self.frozen.encode(pictures)]
        if isinstance(self.head, Adapter):
            # The last two quarters only. With the early blocks too, the adapter learns one
            # picture's colours and grain.
            return [embedding.chunk(2, dim=-1)[1] for embedding in embeddings]
        return embeddings

    def features(self, embeddings: Sequence[Tensor]) -> list[Features]:
        """Run the head on all embeddings as one batch. What follows it runs in full precision."""
        if not embeddings:
            return []
        with self.device.autocast():
            batch = torch.stack([self.device.tensor(embedding) for embedding in embeddings])
            grids = self.head(batch)
        return [Features(grid) for grid in grids.float()]

    def start_training(
        self, embeddings: Iterable[Tensor], learning_rate: float
    ) -> torch.optim.Optimizer:
        """Make the head's optimiser. A new adapter is first initialised on `embeddings`."""
        if isinstance(self.head, Adapter) and self.head.weight is None:
            tokens = torch.cat([embedding.flatten(0, 1).float() for embedding in embeddings])
            self.head.initialise(tokens)
            self.head.to(self.device.torch_device)
        parameters = self._trainable().values()
        return torch.optim.SGD(
            parameters, learning_rate, momentum=_MOMENTUM, weight_decay=_WEIGHT_DECAY
        )

    def head_weights(self) -> NamedArrays:
        """Return the trained weights, as arrays to save."""
        return {name: weight.detach().cpu().numpy() for name, weight in self._trainable().items()}

    def load_head_weights(self, arrays: NamedArrays) -> None:
        """Load what `head_weights` returned. Arrays under other names are ignored."""
        stored = {
            name: self.device.tensor(array)
            for name, array in arrays.items()
            if name.startswith(_STORED_PREFIX)
        }
        adapter_weight = stored.get(f"{_STORED_PREFIX}weight")
        if isinstance(self.head, Adapter) and adapter_weight is not None:
            self.head.weight = nn.Parameter(adapter_weight)
        trainable = self._trainable()
        if _shapes(stored) != _shapes(trainable):
            raise FewshotError("The stored weights are for another encoder.")
        with torch.no_grad():
            for name, weight in trainable.items():
                weight.copy_(stored[name])

    def _trainable(self) -> dict[str, nn.Parameter]:
        return {
            _STORED_PREFIX + name: weight
            for name, weight in self.head.named_parameters()
            if weight.requires_grad
        }


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
