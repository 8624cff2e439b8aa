"""The probe's heads, joined. Only the encoder runs on a GPU: the rest is small."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.device import Device, choose_device
from napari_fewshot.features.dino import PATCH_SIDE, DinoQuarters
from napari_fewshot.features.sam import Sam
from napari_fewshot.methods.probe.edges import refine_edges
from napari_fewshot.methods.probe.patch_head import PatchHead, calibrate, fit_patch_head
from napari_fewshot.methods.probe.pixel_features import pixel_features
from napari_fewshot.methods.probe.pixel_head import (
    PixelHead,
    fit_pixel_head,
    overlap_and_union_on_patches,
    sharpen,
)
from napari_fewshot.methods.probe.settings import ProbeSettings
from napari_fewshot.methods.protocol import Scores
from napari_fewshot.methods.shares import shares_of

_COARSE_SIDE, _FINE_SIDE = 336, 448
_COARSE_ENOUGH_IOU = 0.9
_MOST_TURNED = 2
_SAM_SIDE = 512
_LOGITS_PER_SCORE = 8.0


class ProbeModel:
    def __init__(self, settings: ProbeSettings, device: Device, learned: NamedArrays) -> None:
        self._encoder = _encoder(
            settings, device, int(learned["side"].item()) if "side" in learned else settings.size
        )
        self._sam = (
            Sam(settings.sam, _SAM_SIDE, device.quickest(), settings.cache_dir)
            if settings.edges == "sam"
            else None
        )
        self._precision = choose_device("cpu").quickest().precision
        self._patch_head = PatchHead(*(torch.tensor(learned[name]) for name in PatchHead._fields))
        self._pixel_head = PixelHead(*(torch.tensor(learned[name]) for name in PixelHead._fields))

    @staticmethod
    def learn(
        settings: ProbeSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        encoder = _encoder(
            settings, device, _choose_side(references) if settings.size == "auto" else settings.size
        )
        side, grid, random = (
            encoder.side,
            encoder.side // PATCH_SIDE,
            torch.Generator().manual_seed(0),
        )
        pictures, shares = (
            [each.tile.rgb for each in references],
            [shares_of(each, grid) for each in references],
        )
        if (
            len(references) <= _MOST_TURNED
        ):  # Else the head learns where the class was, as tokens know their place.
            pictures += [picture[::-1, ::-1] for picture in pictures]
            shares += [each.flip(2, 3) for each in shares]
        report("Encoding the references")
        tokens = [each.flatten(0, 1).float() for (each,) in encoder.encode(pictures)]
        report("Fitting")
        patch_head = fit_patch_head(
            tokens, torch.cat([each.flatten(2) for each in shares], 2), random
        )
        pixels = (
            (pixel_features(each.tile.rgb, side), shares_of(each, side)) for each in references
        )
        pixel_head = fit_pixel_head(pixels, len(references), grid, random)
        arrays = {
            name: each.numpy()
            for name, each in (patch_head._asdict() | pixel_head._asdict()).items()
        }
        return arrays | {"side": np.array([side])}

    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        pictures = [tile.rgb for tile in tiles]
        embedded = zip(pictures, self._encoder.encode(pictures), strict=True)
        return [self._score(picture, tokens.float()) for picture, (tokens,) in embedded]

    def compare(self, picture: RGBImage) -> NDArray[np.float32]:
        ((tokens,),) = self._encoder.encode([picture])
        return (tokens.flatten(0, 1).float() @ self._patch_head.support.T).numpy()

    def _score(self, picture: RGBImage, tokens: torch.Tensor) -> Scores:
        side, grid = self._encoder.side, len(tokens)
        features = pixel_features(picture, side)
        patch_scores = self._patch_head.score(tokens.flatten(0, 1), self._precision)
        pixel_scores = self._pixel_head.score(features)
        per_class = zip(
            patch_scores,
            pixel_scores,
            self._pixel_head.patch_ious,
            self._patch_head.fullest,
            strict=True,
        )
        logits = [
            sharpen(
                calibrate(coarse).reshape(grid, -1),
                taught.reshape(side, -1),
                features,
                float(iou),
                float(fullest),
            )
            for coarse, taught, iou, fullest in per_class
        ]
        if self._sam:
            (embedding,) = self._sam.encode([picture])
            logits = [refine_edges(each, self._sam, embedding) for each in logits]
        return Scores(_LOGITS_PER_SCORE * torch.stack(logits).numpy())


def summarise(picture: RGBImage, settings: Any, device: Device) -> NDArray[np.float32]:
    """One vector for a whole picture."""
    ((tokens,),) = _encoder(settings, device, settings.size).encode([picture])
    return tokens.float().mean((0, 1)).numpy()


def _choose_side(references: Sequence[LabelledTile]) -> int:
    """The coarse grid takes half the time, and does as well for classes that it can hold. Scribbles cannot tell."""
    whole = [shares_of(each, _COARSE_SIDE) for each in references if each.known.mean() > 0.25]
    if not whole:
        return _FINE_SIDE
    overlap, union = torch.stack(
        [overlap_and_union_on_patches(each, _COARSE_SIDE // PATCH_SIDE) for each in whole]
    ).sum(0)
    return _COARSE_SIDE if (overlap > _COARSE_ENOUGH_IOU * union).all() else _FINE_SIDE


def _encoder(settings: ProbeSettings, device: Device, size: int | str) -> DinoQuarters:
    side = round(size / PATCH_SIDE) * PATCH_SIDE if isinstance(size, int) else _COARSE_SIDE
    return DinoQuarters(settings.backbone, side, device.quickest(), settings.cache_dir)
