"""The settings that all methods share.

The options of the API, the command and the widget are all made from a method's fields.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    field_validator,
)

from napari_fewshot.core.errors import FewshotError

SMALL_DINO = "facebook/dinov2-with-registers-small"

Options = Mapping[str, object]
"""Values of settings, by name."""


def as_list(value: object) -> object:
    """Turn text such as "4,8,12", or a single number, into a list. Leave all else as it is."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _as_word_or_list(value: object) -> object:
    return value if value in ("auto", "plane") else as_list(value)


def bad_option(error: ValidationError, known: Iterable[str] = ()) -> FewshotError:
    """Make a one-line error about the first bad option. `known` lists the options that exist."""
    first = error.errors()[0]
    name = first["loc"][0]
    if first["type"] == "extra_forbidden":
        return FewshotError(f"This method has no option '{name}'. It has: {', '.join(known)}.")
    return FewshotError(f"Option '{name}' cannot be {first['input']!r}: {first['msg']}.")


class Settings(BaseModel):
    """The base of each method's settings. A field's default is its value in the `light` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    PRESETS: ClassVar[Mapping[str, Options]] = {}
    """What each preset other than `light` changes."""
    CUDA_PRESET: ClassVar[str] = "paper"
    """The preset that "auto" takes on CUDA."""
    LOCATIONS: ClassVar[tuple[str, ...]] = ("device", "cache_dir")
    """The settings that say where things are, which may change when a segmenter is loaded."""

    preset: Literal["auto", "light", "paper"] = Field(
        "auto",
        description=(
            "paper: as published. light: for a laptop. auto: paper on CUDA, if the method has it."
        ),
    )
    tiling: Literal["auto", "whole", "tiles"] = Field(
        "auto",
        description=(
            "See a plane whole, or in tiles of the references' size. auto decides for each image."
        ),
    )
    channels: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_list)] | None = Field(
        None,
        min_length=1,
        description="The channels to use, counted from 0, such as 3,2,1. By default, all.",
    )
    contrast: Annotated[
        Literal["auto", "plane"] | tuple[float, ...], BeforeValidator(_as_word_or_list)
    ] = Field(
        "auto",
        description=(
            "auto: one window for a whole stack or scene. plane: each plane's or tile's own. "
            "Or the values of black and white, such as -160,240, for all channels or for each."
        ),
    )
    follow: Literal["auto", "always", "off"] = Field(
        "auto",
        description=(
            "Follow the labels from plane to plane. auto: an organ or another single structure, "
            "in a volume or a film. always: any class, in any stack. off: see each plane by itself."
        ),
    )
    # These two describe the machine, so a saved segmenter leaves them out.
    device: str = Field(
        "auto",
        exclude=True,
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="auto, cpu, mps, cuda or cuda:N. auto takes CUDA, then MPS, then the CPU.",
    )
    cache_dir: Path | None = Field(
        None,
        exclude=True,
        description="A folder that keeps embeddings between runs. By default, only memory does.",
    )

    @field_validator("contrast")
    @classmethod
    def _check_limits(cls, value: str | tuple[float, ...]) -> str | tuple[float, ...]:
        if isinstance(value, tuple):
            pairs = zip(value[::2], value[1::2], strict=False)
            if not value or len(value) % 2 or any(black >= white for black, white in pairs):
                raise ValueError("give pairs of a lower and a higher value")
        return value

    @classmethod
    def checked(cls, options: Options) -> Self:
        """Build settings from what a user gave, or raise an error that names a bad option."""
        # Weights are named by text, but users give their folders as paths too.
        values = {
            name: str(value) if isinstance(value, Path) else value
            for name, value in options.items()
        }
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise bad_option(error, cls.model_fields) from None

    @classmethod
    def follows_preset(cls, name: str) -> bool:
        """Tell whether any preset changes the setting called `name`."""
        return any(name in changes for changes in cls.PRESETS.values())

    def with_preset(self, *, on_cuda: bool) -> Self:
        """Fill in the preset's value for each setting that the user did not give."""
        preset: str = self.preset
        if preset == "auto":
            preset = self.CUDA_PRESET if on_cuda else "light"
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.checked({**self.PRESETS.get(preset, {}), **given, "preset": preset})

    def follower_backbone(self) -> str:
        """Name the DINOv2 with which labels are followed through a stack."""
        return SMALL_DINO

    def networks(self) -> dict[str, str]:
        """Map each option that names weights, if these settings use them, to its value."""
        return {}
