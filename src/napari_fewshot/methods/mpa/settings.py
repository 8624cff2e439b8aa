"""MPA's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from napari_fewshot.methods.settings import Options, Settings

MAX_VIEWS = 6
"""One for each augmentation."""
PRETRAINING_STEPS = 500


class MpaSettings(Settings):
    """MPA's options, besides those of every method."""

    PRESETS: ClassVar[Mapping[str, Options]] = {
        "paper": {
            "encoder": "resnet50",
            "backbone": "timm/resnet50.tv_in1k",
            "size": 400,
            "learning_rate": 5e-4,
        }
    }
    LOCATIONS: ClassVar[tuple[str, ...]] = (*Settings.LOCATIONS, "backbone")

    encoder: Literal["dinov2", "resnet50"] = Field(
        "dinov2",
        description=(
            "dinov2 trains a linear adapter on frozen features; resnet50 trains stages 2 and 3."
        ),
    )
    backbone: str = Field(
        "facebook/dinov2-with-registers-small",
        description="The encoder's weights: a hub name or a folder.",
    )
    size: int = Field(
        448, ge=56, le=700, description="The input side, rounded to the encoder's stride."
    )
    steps: int = Field(
        40, ge=0, le=10_000, description="Gradient steps. 0 gives the plain SSP baseline."
    )
    learning_rate: float = Field(0.15, gt=0, description="SGD's learning rate.")
    start: Path | None = Field(None, description="A file from `fewshot pretrain` to start from.")
    seed: int = Field(
        0, ge=0, description="Decides the views. On a CPU, one seed gives one result."
    )
    augmentation: Literal["cumulative", "replacement", "simple"] = Field(
        "cumulative",
        description="Each new view adds an operation, has only the new one, or is only flipped.",
    )
    max_views: int = Field(
        MAX_VIEWS, ge=1, le=MAX_VIEWS, description="Stop adding views at this many."
    )
    patience: int = Field(3, ge=1, description="Add a view after this many steps without progress.")
    multi_view: bool = Field(
        True, description="Train on all the views so far, not just the newest."
    )
    sequential: bool = Field(True, description="Use the sequential chain beside the parallel one.")
    reverse: bool = Field(True, description="Also predict the references back from each view.")

    def networks(self) -> dict[str, str]:
        """Name the backbone."""
        return {"backbone": self.backbone}
