"""What a segmenter knows besides its method's arrays, and how its saved file is read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from napari_fewshot.core.arrays import NamedArrays
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.features.contrast import ContrastLimits
from napari_fewshot.features.projection import ChannelProjection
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
    channel_axis: int | None
    """Counted from the end, so that it fits a plane and a stack alike."""
    windows: tuple[ContrastLimits, ...]
    scale: Scale | None = None
    mixing: ChannelProjection | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    class_names: dict[int, str] = {}
    weights: dict[str, str] = {}
    """For each option that names a network, the SHA-256 of the weights that were used."""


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
    return header.model_copy(update={"settings": settings, "weights": weights}), learned


def _pinned_weights(method: str, settings: Mapping[str, object]) -> dict[str, str]:
    """A file without checksums was made with the revisions that are pinned now."""
    from napari_fewshot.features.weights import pinned_digest

    networks = find_method(method).settings.checked(settings).networks()
    return {option: digest for option, name in networks.items() if (digest := pinned_digest(name))}
