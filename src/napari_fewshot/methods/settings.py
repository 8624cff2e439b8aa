"""The base of each method's settings. The API, the command and the widget are all made from these fields."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, ValidationError

from napari_fewshot.core.errors import FewshotError


def as_list(value: Any) -> Any:
    """Accept "4,8,12" and a single number too."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def bad_option(error: ValidationError, known: Iterable[str] = ()) -> FewshotError:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return FewshotError(
            f"This method has no option '{first['loc'][0]}'. It has: {', '.join(known)}."
        )
    return FewshotError(f"Option '{first['loc'][0]}' cannot be {first['input']!r}: {first['msg']}.")


class Settings(BaseModel):
    """A field's default is its value in the `light` preset; `PRESETS` lists what the others change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    BEFORE_THEY_EXISTED: ClassVar[Mapping[str, Any]] = {}
    """For a saved segmenter that lacks one of these settings, the value that does what it did."""
    CUDA_PRESET: ClassVar[str] = "paper"
    LOCATIONS: ClassVar[tuple[str, ...]] = ("device", "cache_dir")
    """The settings that say where things are, which may change when a segmenter is loaded."""

    preset: Literal["auto", "light", "paper"] = Field(
        "auto",
        description="paper: as published. light: for a laptop. auto: paper on CUDA, if the method has it.",
    )
    tiling: Literal["auto", "whole", "tiles"] = Field(
        "auto",
        description="See a plane whole, or in tiles of the references' size. auto decides for each image.",
    )
    channels: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_list)] | None = Field(
        None,
        min_length=1,
        description="The channels to use, counted from 0, such as 3,2,1. By default, all.",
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

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """Settings from what a user gave, or an error that names the first bad option."""
        try:
            return cls.model_validate(
                {
                    name: str(value) if isinstance(value, Path) else value
                    for name, value in options.items()
                }
            )
        except ValidationError as error:
            raise bad_option(error, cls.model_fields) from None

    @classmethod
    def follows_preset(cls, name: str) -> bool:
        return any(name in changes for changes in cls.PRESETS.values())

    def with_preset(self, *, on_cuda: bool) -> Self:
        """These settings, with the preset's value for each one that the user did not give."""
        preset = self.preset if self.preset != "auto" else self.CUDA_PRESET if on_cuda else "light"
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.checked({**self.PRESETS.get(preset, {}), **given, "preset": preset})
