"""Fit and apply CPS: match patches, thin them out, and prompt SAM (the paper's Fig. 4)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from napari_fewshot.core.arrays import Floats, Mask, NamedArrays, PlaneShape, RGBImage, Shape
from napari_fewshot.core.labels import resize_mask
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.cache import Embedding
from napari_fewshot.features.device import Device
from napari_fewshot.features.dino import Dino
from napari_fewshot.features.sam import Sam
from napari_fewshot.methods.cps import matching
from napari_fewshot.methods.cps.density import choose_density
from napari_fewshot.methods.cps.points import Points, patch_centres, prune_boundary, sparsify
from napari_fewshot.methods.cps.refinement import choose_radius, open_then_close, radius_in_pixels
from napari_fewshot.methods.cps.settings import CpsSettings
from napari_fewshot.methods.protocol import SURELY_ABSENT, Scores
from napari_fewshot.methods.soft_labels import pool_labels

# SAM's masks have at most 256 x 256 logits, so a finer grid would only cost time.
_WORKING_SIDE = 512
# Where refinement overrules SAM, the logit is weak, so that the pixel counts as doubtful.
_OVERRULED_LOGIT = 1


class CpsModel:
    """Fitted CPS. See `Model` for the contract."""

    def __init__(self, settings: CpsSettings, device: Device, learned: NamedArrays) -> None:
        self._settings = settings
        self._device = device
        self._learned = learned
        self._dino = Dino(settings.dino, settings.dino_size, device, settings.cache_dir)
        self._sam = Sam(settings.sam, settings.sam_size, device, settings.cache_dir)

    @staticmethod
    def learn(
        settings: CpsSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        """Keep the references' patches, and choose each class's point density and disc."""
        unfitted = CpsModel(settings, device, {})
        return {
            **unfitted._labelled_patches(references),
            **unfitted._densities_and_radii(references),
        }

    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        """Compute every class's logits on each tile, with the points that prompted SAM."""
        pictures = [tile.rgb for tile in tiles]
        dino_embeddings = self._dino.encode(pictures)
        sam_embeddings = self._sam.encode(pictures)
        encoded = zip(pictures, dino_embeddings, sam_embeddings, strict=True)
        return [
            self._score_picture(tokens, sam_embedding, _working_shape(picture.shape))
            for picture, (tokens,), sam_embedding in encoded
        ]

    def compare(self, picture: RGBImage) -> Floats:
        """Compute the cosines between a picture's patches and the references' patches."""
        (tokens,) = self._dino.encode([picture])[0]
        target = matching.unit_features(tokens.float()).numpy()
        references = np.vstack(list(self._learned["features"]))
        return np.asarray(target @ references.T)

    def _labelled_patches(self, references: Sequence[LabelledTile]) -> NamedArrays:
        """Return the references' patch features and soft labels."""
        report("Encoding the references")
        embeddings = self._dino.encode([reference.tile.rgb for reference in references])
        features = [matching.unit_features(tokens.float()) for (tokens,) in embeddings]
        grid = len(embeddings[0][0])
        per_reference = [pool_labels(reference, grid) for reference in references]
        soft_labels = torch.stack(per_reference).flatten(3).numpy()
        return {
            "features": torch.stack(features).numpy(),
            "foreground": soft_labels[:, :, 0],
            "background": soft_labels[:, :, 1],
        }

    def _densities_and_radii(self, references: Sequence[LabelledTile]) -> NamedArrays:
        """Choose each class's density and disc, on the references that show it."""
        class_count = len(references[0].masks)
        densities = np.zeros(class_count, np.float32)
        radii = np.zeros(class_count, np.float32)
        for class_index in range(class_count):
            report("Choosing the point density", class_index, class_count)
            showing = [reference for reference in references if reference.masks[class_index].any()]
            masks = [_on_working_grid(reference.masks[class_index]) for reference in showing]
            if self._settings.sparsify:
                densities[class_index] = self._choose_density(showing, masks)
            if self._settings.refine:
                radii[class_index] = choose_radius(masks, self._settings.refine_radius)
        return {"densities": densities, "radii": radii}

    def _choose_density(self, references: Sequence[LabelledTile], masks: Sequence[Mask]) -> int:
        embeddings = self._sam.encode([reference.tile.rgb for reference in references])

        def segment(index: int, points: Points) -> Mask:
            known = _on_working_grid(references[index].known)
            logits = self._prompt(embeddings[index], points, known.shape)
            return (logits > 0) & known

        return choose_density(masks, self._settings.densities, self._sam.side, segment)

    def _score_picture(self, tokens: Tensor, sam_embedding: Embedding, shape: PlaneShape) -> Scores:
        side = self._sam.side
        logits = []
        matched_points = []
        kept_points = []
        for class_index, similarity in enumerate(self._similarity(tokens)):
            patches = matching.matched_patches(similarity).numpy()
            points = patch_centres(patches, len(tokens), side)
            matched_points.append(points)
            if self._settings.prune:
                points = prune_boundary(points)
            if self._settings.sparsify:
                points = sparsify(points, int(self._learned["densities"][class_index]), side)
            kept_points.append(points)
            radius = radius_in_pixels(self._learned["radii"][class_index], shape)
            logits.append(_refine(self._prompt(sam_embedding, points, shape), radius))
        named_points = {
            "matched": np.vstack(matched_points) / side,
            "kept": np.vstack(kept_points) / side,
        }
        return Scores(np.stack(logits), named_points)

    def _similarity(self, tokens: Tensor) -> Tensor:
        """Compute how much each of a target's patches is like each class: (classes, patches)."""
        to_device = self._device.tensor
        tests_presence = self._settings.if_absent == "empty"
        target = matching.unit_features(to_device(tokens))
        alignments = []
        nearest = []
        for index, features in enumerate(self._learned["features"]):
            cosines = to_device(features) @ target.T
            foreground = to_device(self._learned["foreground"][index])
            background = to_device(self._learned["background"][index])
            alignments.append(matching.alignments(cosines, foreground, background))
            if tests_presence:
                nearest.append(matching.nearest_patches(cosines, foreground, background))
        similarity = matching.similarity(
            torch.stack(alignments), negatives=self._settings.negatives
        )
        if tests_presence:
            is_present = matching.is_present(torch.stack(nearest))
            similarity = torch.where(is_present[:, None], similarity, 0)
        return similarity.cpu()

    def _prompt(self, embedding: Embedding, points: Points, shape: Shape) -> Floats:
        """Return SAM's logits for these points (Eqs. 16 and 19). No points give an empty mask."""
        if len(points) == 0:
            return np.full(shape, SURELY_ABSENT, np.float32)
        best_of_three = self._settings.sam_output == "best-of-three"
        logits = self._sam.prompt(embedding, points, best_of_three=best_of_three)
        return interpolate(logits[None, None], shape, mode="bilinear")[0, 0].numpy()


def _refine(logits: Floats, radius: float) -> Floats:
    """Open and close SAM's mask, and change the logits of the pixels that this changes."""
    mask = logits > 0
    refined = open_then_close(mask, radius)
    overruled = np.where(refined, _OVERRULED_LOGIT, -_OVERRULED_LOGIT)
    return np.where(refined == mask, logits, overruled).astype(np.float32)


def _working_shape(shape: Shape) -> PlaneShape:
    """Shrink a picture's shape to at most `_WORKING_SIDE` squared pixels, keeping its aspect."""
    height, width = shape[:2]
    scale = min(1.0, _WORKING_SIDE / float(np.sqrt(height * width)))
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _on_working_grid(mask: Mask) -> Mask:
    return resize_mask(mask, _working_shape(mask.shape))
