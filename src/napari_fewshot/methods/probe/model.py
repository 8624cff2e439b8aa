"""Fit and apply the probe: a patch head finds the class, and a pixel head sharpens it.

Only the encoders run on a GPU. The heads are small, and stay on the CPU.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_fewshot.core.arrays import Floats, NamedArrays, RGBImage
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
from napari_fewshot.methods.settings import Settings
from napari_fewshot.methods.soft_labels import pool_labels

_COARSE_SIDE = 336
_FINE_SIDE = 448
_SAM_SIDE = 512
# The coarse side is used if the references' masks survive its patch grid with this IoU.
_MIN_COARSE_IOU = 0.9
# A reference with no more of its pixels known than this is scribbles, not a mask.
_MAX_SCRIBBLED_FRACTION = 0.25
_MAX_REFERENCES_TO_ROTATE = 2
_LOGITS_PER_SCORE = 8.0


class ProbeModel:
    """The fitted probe. See `Model` for the contract."""

    def __init__(self, settings: ProbeSettings, device: Device, learned: NamedArrays) -> None:
        self._encoder = _make_encoder(settings, device, int(learned["side"].item()))
        self._sam: Sam | None = None
        if settings.edges == "sam":
            self._sam = Sam(settings.sam, _SAM_SIDE, device.fastest(), settings.cache_dir)
        self._head_precision = choose_device("cpu").fastest().precision
        self._patch_head = PatchHead.from_arrays(learned)
        self._pixel_head = PixelHead.from_arrays(learned)

    @staticmethod
    def learn(
        settings: ProbeSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        """Choose the input side, and fit both heads."""
        size = _choose_side(references) if settings.size == "auto" else settings.size
        encoder = _make_encoder(settings, device, size)
        side = encoder.side
        generator = torch.Generator().manual_seed(0)

        report("Encoding the references")
        tokens, soft_labels = _labelled_patches(encoder, references)
        report("Fitting")
        patch_head = fit_patch_head(tokens, soft_labels, generator)
        # Lazily, so that only one reference's pixel features are in memory at a time.
        labelled_pixels = (
            (pixel_features(reference.tile.rgb, side), pool_labels(reference, side))
            for reference in references
        )
        pixel_head = fit_pixel_head(labelled_pixels, len(references), side // PATCH_SIDE, generator)
        return {**patch_head.to_arrays(), **pixel_head.to_arrays(), "side": np.array([side])}

    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        """Compute every class's logits on each tile, at the encoder's input size."""
        pictures = [tile.rgb for tile in tiles]
        embeddings = self._encoder.encode(pictures)
        return [
            self._score_picture(picture, tokens.float())
            for picture, (tokens,) in zip(pictures, embeddings, strict=True)
        ]

    def compare(self, picture: RGBImage) -> Floats:
        """Compute the cosines between a picture's patches and the references' patches."""
        (tokens,) = self._encoder.encode([picture])[0]
        return (tokens.flatten(0, 1).float() @ self._patch_head.support.T).numpy()

    def _score_picture(self, picture: RGBImage, tokens: Tensor) -> Scores:
        side = self._encoder.side
        grid = len(tokens)
        features = pixel_features(picture, side)
        patch_scores = self._patch_head.score(tokens.flatten(0, 1), self._head_precision)
        pixel_scores = self._pixel_head.score(features)

        per_class = []
        for class_index in range(len(patch_scores)):
            scores = sharpen(
                calibrate(patch_scores[class_index]).reshape(grid, grid),
                pixel_scores[class_index].reshape(side, side),
                features,
                patch_iou=float(self._pixel_head.patch_ious[class_index]),
                max_coverage=float(self._patch_head.max_coverage[class_index]),
            )
            per_class.append(scores)
        if self._sam is not None:
            (embedding,) = self._sam.encode([picture])
            per_class = [refine_edges(scores, self._sam, embedding) for scores in per_class]
        return Scores(_LOGITS_PER_SCORE * torch.stack(per_class).numpy())


def summarise(picture: RGBImage, settings: Settings, device: Device) -> Floats:
    """Describe a whole picture by one vector: the mean of its patch tokens."""
    assert isinstance(settings, ProbeSettings)
    encoder = _make_encoder(settings, device, settings.size)
    (tokens,) = encoder.encode([picture])[0]
    return tokens.float().mean(dim=(0, 1)).numpy()


def _labelled_patches(
    encoder: DinoQuarters, references: Sequence[LabelledTile]
) -> tuple[list[Tensor], Tensor]:
    """Encode the references, and return the tokens and soft labels that `fit_patch_head` takes."""
    grid = encoder.side // PATCH_SIDE
    pictures = [reference.tile.rgb for reference in references]
    soft_labels = [pool_labels(reference, grid) for reference in references]
    if len(references) <= _MAX_REFERENCES_TO_ROTATE:
        # Tokens know their position. Without a half turn, the head learns where the class was.
        pictures += [picture[::-1, ::-1] for picture in pictures]
        soft_labels += [labels.flip(2, 3) for labels in soft_labels]
    tokens = [token_grid.flatten(0, 1).float() for (token_grid,) in encoder.encode(pictures)]
    return tokens, torch.cat([labels.flatten(2) for labels in soft_labels], dim=2)


def _choose_side(references: Sequence[LabelledTile]) -> int:
    """Choose the coarse side if its patches can hold every class, and else the fine one.

    The coarse side takes half the time. Scribbles do not show how fine a class is.
    """
    counts = [
        overlap_and_union_on_patches(
            pool_labels(reference, _COARSE_SIDE), _COARSE_SIDE // PATCH_SIDE
        )
        for reference in references
        if reference.known.mean() > _MAX_SCRIBBLED_FRACTION
    ]
    if not counts:
        return _FINE_SIDE
    overlap, union = torch.stack(counts).sum(0)
    return _COARSE_SIDE if (overlap > _MIN_COARSE_IOU * union).all() else _FINE_SIDE


def _make_encoder(settings: ProbeSettings, device: Device, size: int | str) -> DinoQuarters:
    """Make the encoder, with `size` rounded to whole patches. "auto" takes the coarse side."""
    side = round(size / PATCH_SIDE) * PATCH_SIDE if isinstance(size, int) else _COARSE_SIDE
    return DinoQuarters(settings.backbone, side, device.fastest(), settings.cache_dir)
