"""Take gradient steps, with mixed precision and a check for divergence."""

from collections.abc import Iterable

import torch
from torch import Tensor

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.methods.mpa.network import Network


class Descent:
    """Gradient descent on a network's head. `embeddings` go to `Network.start_training`."""

    def __init__(
        self, network: Network, embeddings: Iterable[Tensor], learning_rate: float
    ) -> None:
        self._optimiser = network.start_training(embeddings, learning_rate)
        self._learning_rate = learning_rate
        # Small gradients vanish in float16, though not in bfloat16.
        needs_scaling = network.device.precision == torch.float16
        self._scaler = torch.GradScaler(network.device.torch_device.type, enabled=needs_scaling)

    def step(self, loss: Tensor) -> float:
        """Take one step down `loss`, and return its value. Raise if training has diverged."""
        if not loss.isfinite():
            raise self.diverged("the loss is no longer a number")
        self._optimiser.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.step(self._optimiser)
        self._scaler.update()
        weights = self._optimiser.param_groups[0]["params"]
        if not all(weight.isfinite().all() for weight in weights):
            raise self.diverged("the weights are no longer numbers")
        return loss.item()

    def diverged(self, symptom: str) -> FewshotError:
        """Make the error that says training diverged, and what to try."""
        return FewshotError(
            f"Training diverged: {symptom}. Try a learning_rate below {self._learning_rate:g}."
        )
