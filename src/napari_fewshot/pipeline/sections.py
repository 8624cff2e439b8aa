"""Cut reference volumes into planes by their anatomy, and not by how they are stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.limits import MIN_SIDE
from napari_fewshot.core.orientation import Section, section_of
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.core.region import load
from napari_fewshot.pipeline.painted_planes import cut_as_painted

Planes = Literal["auto", "axial", "coronal", "sagittal"]
PLANES: tuple[Planes, ...] = get_args(Planes)

_MIN_ANISOTROPY = 1.25
_MAX_THICKNESS_OF_PAINTED_PLANES = 1 / 3
"""Relative to how far the labels run along the other axes."""


def cut_alike(pairs: Sequence[LabelledImage], planes: Planes) -> list[LabelledImage]:
    """Cut each volume as `planes` says or, with "auto", as it was painted or scanned."""
    if planes not in PLANES:
        raise FewshotError(f"There are no planes {planes!r}. Choose from: {', '.join(PLANES)}.")
    if planes != "auto":
        return [replace(pair, image=pair.image.in_section(planes)) for pair in pairs]
    return [cut_as_painted(replace(it, image=it.image.in_section(_section(it)))) for it in pairs]


def _section(pair: LabelledImage) -> Section | None:
    """Take the planes that were painted, or else the thick slices, or else axial ones."""
    image = pair.image
    axes = [axis for axis, direction in enumerate(image.directions) if direction]
    if len(axes) != 3 or tuple(pair.labels.shape) != image.shape:
        return None

    def across(axis: int) -> Section | None:
        return section_of([image.directions[other] for other in axes if other != axis])

    if thin := [axis for axis in axes if image.shape[axis] < MIN_SIDE]:
        return across(thin[0])
    painted = np.ma.filled(load(pair.labels, (slice(None),)), 0) > 0
    # The more often the labels begin along an axis, the thinner they are there.
    starts = [
        np.count_nonzero(np.diff(painted, axis=axis, prepend=False, append=False)) for axis in axes
    ]
    if sorted(starts)[1] < _MAX_THICKNESS_OF_PAINTED_PLANES * max(starts):
        return across(axes[int(np.argmax(starts))])
    spacings = [image.label_axes[axis].spacing or 1 for axis in axes]
    if max(spacings) > _MIN_ANISOTROPY * sorted(spacings)[1]:
        return across(axes[int(np.argmax(spacings))])
    return "axial"
