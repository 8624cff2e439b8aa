"""CPS's settings."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from napari_fewshot.methods.settings import Options, Settings, as_list

_Density = Annotated[int, Field(ge=1, le=64)]


class CpsSettings(Settings):
    """CPS's options, besides those of every method."""

    PRESETS: ClassVar[Mapping[str, Options]] = {
        "paper": {
            "dino": "facebook/dinov2-large",
            "dino_size": 518,
            "sam": "facebook/sam-vit-huge",
            "sam_size": 1024,
            "if_absent": "guess",
        }
    }
    LOCATIONS: ClassVar[tuple[str, ...]] = (*Settings.LOCATIONS, "dino", "sam")

    dino: str = Field(
        "facebook/dinov2-small", description="DINOv2 for matching: a hub name or a folder."
    )
    dino_size: int = Field(
        448, ge=56, le=1036, multiple_of=14, description="DINOv2's input side, a multiple of 14."
    )
    sam: str = Field(
        "facebook/sam-vit-base",
        description="SAM or SAM 2.1: a hub name, a folder or a .pth checkpoint.",
    )
    sam_size: int = Field(
        448,
        ge=224,
        le=1024,
        multiple_of=32,
        description="SAM's input side. A .pth checkpoint always takes 1024.",
    )
    sam_output: Literal["single", "best-of-three"] = Field(
        "single", description="SAM's single mask, or the one of its three that it rates highest."
    )
    negatives: bool = Field(
        True, description="Reject patches that match the references' background better."
    )
    if_absent: Literal["empty", "guess"] = Field(
        "empty",
        description=(
            "Where no patch is nearest to the class: mark nothing, or the best "
            "matches all the same."
        ),
    )
    prune: bool = Field(True, description="Drop the matched points on the convex hull's vertices.")
    sparsify: bool = Field(True, description="Keep one point in each cell of a grid.")
    densities: Annotated[tuple[_Density, ...], BeforeValidator(as_list)] = Field(
        (4, 8, 12),
        min_length=1,
        description="Grid sizes to try on the references. A single one is used as it is.",
    )
    refine: bool = Field(True, description="Open, then close, the mask.")
    refine_radius: float = Field(
        0.02, ge=0, le=0.2, description="The largest disc for that, as a share of the image's side."
    )

    def follower_backbone(self) -> str:
        """Name the DINOv2 that does the matching."""
        return self.dino

    def networks(self) -> dict[str, str]:
        """Name DINOv2 and SAM."""
        return {"dino": self.dino, "sam": self.sam}
