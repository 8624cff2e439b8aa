"""The stages of CPS, joined as in the paper's Fig. 4."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.device import Device
from napari_fewshot.features.dino import Dino
from napari_fewshot.features.sam import Sam
from napari_fewshot.images.labels import resize_mask
from napari_fewshot.methods.cps import matching
from napari_fewshot.methods.cps.density import Mask, choose_density
from napari_fewshot.methods.cps.points import Points, patch_centres, prune_boundary, sparsify
from napari_fewshot.methods.cps.refinement import choose_radius, open_then_close, radius_in_pixels
from napari_fewshot.methods.cps.settings import CpsSettings
from napari_fewshot.methods.protocol import Scores
from napari_fewshot.methods.shares import shares_of

# SAM's masks have at most 256 x 256 logits, so a finer grid would only cost time.
_WORKING_SIDE = 512


class CpsModel:
    def __init__(self, settings: CpsSettings, device: Device, learned: NamedArrays) -> None:
        self._settings, self._device, self._learned = settings, device, learned
        self._dino = Dino(settings.dino, settings.dino_size, device, settings.cache_dir)
        self._sam = Sam(settings.sam, settings.sam_size, device, settings.cache_dir)

    @staticmethod
    def learn(
        settings: CpsSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        untaught = CpsModel(settings, device, {})
        return untaught._describe(references) | untaught._look_up(references)

    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        pictures = [tile.rgb for tile in tiles]
        embedded = zip(
            pictures, self._dino.encode(pictures), self._sam.encode(pictures), strict=True
        )
        return [
            self._score(tokens, embedding, picture.shape)
            for picture, (tokens,), embedding in embedded
        ]

    def compare(self, picture: RGBImage) -> NDArray[np.float32]:
        ((tokens,),) = self._dino.encode([picture])
        return np.asarray(
            matching.unit_features(tokens.float()).numpy()
            @ np.vstack(list(self._learned["features"])).T
        )

    def _describe(self, references: Sequence[LabelledTile]) -> dict[str, NDArray[np.float32]]:
        """The references' patches, and how much of each is the class and how much is known not to be."""
        report("Encoding the references")
        tokens = [
            grid.float()
            for (grid,) in self._dino.encode([reference.tile.rgb for reference in references])
        ]
        shares = (
            torch.stack([shares_of(reference, len(tokens[0])) for reference in references])
            .flatten(3)
            .numpy()
        )
        features = torch.stack([matching.unit_features(grid) for grid in tokens]).numpy()
        return {"features": features, "foreground": shares[:, :, 0], "background": shares[:, :, 1]}

    def _look_up(self, references: Sequence[LabelledTile]) -> dict[str, NDArray[np.float32]]:
        """Each class's density and disc, from the references that show it."""
        densities, radii = [], []
        classes = len(references[0].masks)
        for number in range(classes):
            report("Choosing the point density", number, classes)
            showing = [reference for reference in references if reference.masks[number].any()]
            masks = [_on_working_grid(reference.masks[number]) for reference in showing]
            densities.append(self._density(showing, masks) if self._settings.sparsify else 0)
            radii.append(
                choose_radius(masks, self._settings.refine_radius) if self._settings.refine else 0
            )
        return {"densities": np.array(densities, np.float32), "radii": np.array(radii, np.float32)}

    def _density(self, references: Sequence[LabelledTile], masks: Sequence[Mask]) -> int:
        embeddings = self._sam.encode([reference.tile.rgb for reference in references])

        def segment(number: int, points: Points) -> Mask:
            known = _on_working_grid(references[number].known)
            return (self._prompt(embeddings[number], points, known.shape) > 0) & known

        return choose_density(masks, self._settings.densities, self._sam.side, segment)

    def _score(
        self, tokens: torch.Tensor, embedding: Embedding, picture_shape: tuple[int, ...]
    ) -> Scores:
        shape, side = _working_shape(picture_shape), self._sam.side
        logits, matched, kept = [], [], []
        per_class = zip(
            self._similarity(tokens),
            self._learned["densities"],
            self._learned["radii"],
            strict=True,
        )
        for similarity, density, radius in per_class:
            points = patch_centres(matching.matched_patches(similarity).numpy(), len(tokens), side)
            matched.append(points)
            if self._settings.prune:
                points = prune_boundary(points)
            if self._settings.sparsify:
                points = sparsify(points, int(density), side)
            kept.append(points)
            logits.append(
                _refined(self._prompt(embedding, points, shape), radius_in_pixels(radius, shape))
            )
        return Scores(
            np.stack(logits), {"matched": np.vstack(matched) / side, "kept": np.vstack(kept) / side}
        )

    def _similarity(self, tokens: torch.Tensor) -> torch.Tensor:
        on_device = self._device.tensor
        target = matching.unit_features(on_device(tokens))
        references = zip(
            *(self._learned[name] for name in ("features", "foreground", "background")), strict=True
        )
        alignments, nearest = [], []
        for features, *shares in references:
            compared = (on_device(features) @ target.T, *map(on_device, shares))
            alignments.append(matching.alignments(*compared))
            if self._settings.if_absent == "empty":
                nearest.append(matching.nearest_patches(*compared))
        similarity = matching.similarity(
            torch.stack(alignments), negatives=self._settings.negatives
        )
        if nearest:
            similarity *= matching.is_present(torch.stack(nearest))[:, None]
        return similarity.cpu()

    def _prompt(
        self, embedding: Embedding, points: Points, shape: tuple[int, ...]
    ) -> NDArray[np.float32]:
        """Eqs. 16 and 19. No points means an empty mask."""
        if len(points) == 0:
            return np.full(shape, -1, np.float32)
        logits = self._sam.prompt(
            embedding, points, best_of_three=self._settings.sam_output != "single"
        )
        return interpolate(logits[None, None], shape, mode="bilinear")[0, 0].numpy()


def _refined(logits: NDArray[np.float32], radius: float) -> NDArray[np.float32]:
    """SAM's logits, with a weak opposite one wherever refinement overrules it."""
    found = logits > 0
    refined = open_then_close(found, radius)
    return np.where(refined == found, logits, np.where(refined, 1, -1)).astype(np.float32)


def _working_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1.0, _WORKING_SIDE / float(np.sqrt(shape[0] * shape[1])))
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def _on_working_grid(mask: Mask) -> Mask:
    return resize_mask(mask, _working_shape(mask.shape))
