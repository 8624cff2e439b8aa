"""One gradient step, with mixed precision and a check for divergence."""

from collections.abc import Iterable

import torch
from torch import Tensor

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.methods.mpa.network import Network


class Descent:
    def __init__(self, network: Network, examples: Iterable[Tensor], learning_rate: float) -> None:
        self._optimiser = network.start_training(examples, learning_rate)
        self._learning_rate = learning_rate
        # Small gradients vanish in float16, though not in bfloat16.
        self._scaler = torch.GradScaler(
            network.device.torch_device.type, enabled=network.device.precision == torch.float16
        )

    def step(self, loss: Tensor) -> float:
        if not loss.isfinite():
            raise self.diverged("the loss is no longer a number")
        self._optimiser.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.step(self._optimiser)
        self._scaler.update()
        if not all(weight.isfinite().all() for weight in self._optimiser.param_groups[0]["params"]):
            raise self.diverged("the weights are no longer numbers")
        return loss.item()

    def diverged(self, sign: str) -> FewshotError:
        return FewshotError(
            f"Training diverged: {sign}. Try a learning_rate below {self._learning_rate:g}."
        )
