"""The probe's settings."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from napari_fewshot.methods.settings import SMALL_DINO, Options, Settings


class ProbeSettings(Settings):
    """The probe's options, besides those of every method."""

    PRESETS: ClassVar[Mapping[str, Options]] = {
        "best": {"backbone": "facebook/dinov2-with-registers-base", "size": 560, "edges": "sam"}
    }
    CUDA_PRESET: ClassVar[str] = "best"
    LOCATIONS: ClassVar[tuple[str, ...]] = (*Settings.LOCATIONS, "backbone", "sam")

    preset: Literal["auto", "light", "best"] = Field(  # type: ignore[assignment]
        "auto",
        description=(
            "light: for a laptop. best: a larger encoder, and SAM on the edges. auto: best on CUDA."
        ),
    )
    backbone: str = Field(
        SMALL_DINO,
        description="The encoder's weights: a hub name or a folder.",
    )
    size: Annotated[int, Field(ge=56, le=1036)] | Literal["auto"] = Field(
        "auto", description="The input side. auto takes 336, or 448 for small or thin objects."
    )
    edges: Literal["pixels", "sam"] = Field(
        "pixels", description="sam: let SAM vote on the largest objects' edges."
    )
    sam: str = Field(
        "facebook/sam2.1-hiera-small",
        description="SAM or SAM 2.1: a hub name, a folder or a .pth file.",
    )

    def follower_backbone(self) -> str:
        """Name the probe's own encoder."""
        return self.backbone

    def networks(self) -> dict[str, str]:
        """Name the backbone, and SAM only if it refines the edges."""
        if self.edges == "sam":
            return {"backbone": self.backbone, "sam": self.sam}
        return {"backbone": self.backbone}
