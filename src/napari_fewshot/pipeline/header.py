"""What a segmenter knows besides its method's arrays, and how its saved file is read."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from napari_fewshot.core.arrays import NamedArrays
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.orientation import Section, Turn
from napari_fewshot.features.contrast import Contrast
from napari_fewshot.features.projection import ChannelProjection
from napari_fewshot.features.view import View
from napari_fewshot.features.view_format_1 import ContrastLimits, Format1View
from napari_fewshot.following.labelled_stack import LabelledStack
from napari_fewshot.following.structures import Structure
from napari_fewshot.io.archive import read_archive
from napari_fewshot.methods import find_method
from napari_fewshot.pipeline.scale import Scale


class Header(BaseModel, frozen=True):
    """All that describes a segmenter, apart from its method's arrays.

    Saved files hold this as JSON, so its fields' names are a format.
    """

    method: str
    settings: dict[str, Any]
    classes: tuple[PositiveInt, ...] = Field(min_length=1)
    channels: int
    """Not counting alpha."""
    channel_axis: int | None
    """Counted from the end, so that it fits a plane and a stack alike."""
    band_names: tuple[str, ...] = ()
    is_picture: bool = True
    """Whether the references were grey or RGB, either of which can stand in for the other."""
    contrast: Contrast | None = None
    windows: tuple[ContrastLimits, ...] = ()
    """What format version 1 has in place of `contrast`."""
    has_flat_background: bool = False
    section: Section | None = None
    depth_axis: int | None = None
    """In place of `section`, for followed volumes without directions: the axis across planes."""
    turn: Turn | None = None
    """What brought the references upright, if they had directions."""
    scale: Scale | None = None
    mixing: ChannelProjection | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    class_names: dict[int, str] = {}
    weights: dict[str, str] = {}
    """For each option that names a network, the SHA-256 of the weights that were used."""
    reference_count: int | None = None
    guesses: tuple[Guess, ...] = ()
    structures: dict[int, Structure] = {}
    """The classes that are followed through stacks, by label."""
    stacks: tuple[LabelledStack, ...] = ()
    """The references' stacks, whose labelled planes are followed."""

    @property
    def cut(self) -> float:
        """The threshold, as a logit."""
        return math.log(self.threshold / (1 - self.threshold))

    def view(self, channels: tuple[int, ...] | None) -> View:
        """Return how regions are shown to the method."""
        if self.contrast is None:
            return Format1View(projection=self.mixing, channels=channels, usual_limits=self.windows)
        return View(
            self.contrast,
            self.mixing,
            channels,
            ignores_alpha=self.channels < 4,
            usual_turn=self.turn,
            has_flat_background=self.has_flat_background,
            usual_shape=self.scale.shape if self.scale else None,
        )


def read_segmenter(path: Path) -> tuple[Header, NamedArrays]:
    """Read a saved segmenter of any release."""
    content, learned = read_archive(path)
    try:
        header = Header.model_validate(content)
    except ValidationError as error:
        raise FewshotError(f"{path} is a napari-fewshot file, but not a segmenter.") from error
    return _upgrade(header, learned)


def _upgrade(header: Header, learned: NamedArrays) -> tuple[Header, NamedArrays]:
    """Fill in what earlier releases did not store, with the values that they worked with."""
    settings = header.settings
    if header.method == "cps":
        settings = {**settings, "if_absent": settings.get("if_absent", "guess")}
    if header.method == "probe" and "side" not in learned:
        learned = {**learned, "side": np.array([settings["size"]])}
    weights = header.weights or _pinned_weights(header.method, settings)
    changes: dict[str, object] = {"settings": settings, "weights": weights}
    if header.contrast is None:
        has_alpha = (
            header.channels == 4 and len(header.windows) < 4 and not settings.get("channels")
        )
        channels = 3 if has_alpha else header.channels
        changes |= {"channels": channels, "is_picture": channels in (1, 3)}
    return header.model_copy(update=changes), learned


def _pinned_weights(method: str, settings: Mapping[str, object]) -> dict[str, str]:
    """A file without checksums was made with the revisions that are pinned now."""
    from napari_fewshot.features.weights import pinned_digest

    networks = find_method(method).settings.checked(settings).networks()
    return {option: digest for option, name in networks.items() if (digest := pinned_digest(name))}
