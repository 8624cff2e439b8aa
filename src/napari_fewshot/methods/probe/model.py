"""The probe's heads, joined. Only the encoder runs on a GPU: the rest is small."""

from collections.abc import Sequence

import torch

from napari_fewshot.backbones.device import Device
from napari_fewshot.backbones.dino import PATCH_SIDE, DinoQuarters
from napari_fewshot.files.archive import Arrays
from napari_fewshot.images.contrast import Picture
from napari_fewshot.images.references import Reference
from napari_fewshot.methods.probe.patch_head import PatchHead, calibrate, fit_patch_head
from napari_fewshot.methods.probe.pixel_features import pixel_features
from napari_fewshot.methods.probe.pixel_head import PixelHead, fit_pixel_head, sharpen
from napari_fewshot.methods.probe.settings import ProbeSettings
from napari_fewshot.methods.protocol import Scores
from napari_fewshot.methods.shares import shares_of
from napari_fewshot.progress import report


class ProbeModel:
    def __init__(self, settings: ProbeSettings, device: Device, learned: Arrays) -> None:
        self._encoder = _encoder(settings, device)
        self._patch_head = PatchHead(*(torch.tensor(learned[name]) for name in PatchHead._fields))
        self._pixel_head = PixelHead(*(torch.tensor(learned[name]) for name in PixelHead._fields))

    @staticmethod
    def learn(settings: ProbeSettings, device: Device, references: Sequence[Reference]) -> Arrays:
        encoder, random = _encoder(settings, device), torch.Generator().manual_seed(0)
        side, grid = encoder.side, encoder.side // PATCH_SIDE
        report("Encoding the references")
        tokens = [each.flatten(0, 1).float() for (each,) in encoder.encode([each.picture for each in references])]
        report("Fitting")
        patch_head = fit_patch_head(
            tokens, torch.cat([shares_of(each, grid).flatten(2) for each in references], 2), random
        )
        pixels = ((pixel_features(each.picture, side), shares_of(each, side)) for each in references)
        pixel_head = fit_pixel_head(pixels, len(references), grid, random)
        return {name: each.numpy() for name, each in (patch_head._asdict() | pixel_head._asdict()).items()}

    def score(self, pictures: Sequence[Picture]) -> list[Scores]:
        embedded = zip(pictures, self._encoder.encode(pictures), strict=True)
        return [self._score(picture, tokens.float()) for picture, (tokens,) in embedded]

    def _score(self, picture: Picture, tokens: torch.Tensor) -> Scores:
        side, grid = self._encoder.side, len(tokens)
        features = pixel_features(picture, side)
        patch_scores, pixel_scores = self._patch_head.score(tokens.flatten(0, 1)), self._pixel_head.score(features)
        per_class = zip(patch_scores, pixel_scores, self._pixel_head.patch_ious, self._patch_head.fullest, strict=True)
        logits = [
            sharpen(calibrate(coarse).reshape(grid, -1), taught.reshape(side, -1), features, float(iou), float(fullest))
            for coarse, taught, iou, fullest in per_class
        ]
        return Scores(torch.stack(logits).numpy())


def _encoder(settings: ProbeSettings, device: Device) -> DinoQuarters:
    return DinoQuarters(settings.backbone, round(settings.size / PATCH_SIDE) * PATCH_SIDE, device, settings.cache_dir)
