from typing import ClassVar, Literal

from pydantic import Field

from napari_fewshot.settings import Settings


class ProbeSettings(Settings):
    CUDA_PRESET: ClassVar[str] = "light"
    LOCATIONS: ClassVar[tuple[str, ...]] = (*Settings.LOCATIONS, "backbone")

    preset: Literal["auto", "light"] = Field("auto", description="The probe has one preset, on every device.")
    backbone: str = Field(
        "facebook/dinov2-with-registers-small", description="The encoder's weights: a hub name or a folder."
    )
    size: int = Field(448, ge=56, le=1036, description="The input side, rounded to the encoder's stride.")
