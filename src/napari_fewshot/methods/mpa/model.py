"""MPA: adapt the network on the references, then match targets against their prototypes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from napari_fewshot.core.arrays import NamedArrays, RGBImage
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.device import Device
from napari_fewshot.methods.mpa.adaptation import Adaptation, examples_of, labelled
from napari_fewshot.methods.mpa.chains import prototypes_of
from napari_fewshot.methods.mpa.meta_training import starting_network
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.prototypes import Prototypes, predict_refined
from napari_fewshot.methods.mpa.settings import MpaSettings
from napari_fewshot.methods.protocol import Scores


class MpaModel:
    def __init__(self, settings: MpaSettings, device: Device, learned: NamedArrays) -> None:
        self._network = Network(settings, device)
        self._network.load_weights(learned)
        self._prototypes = [Prototypes(*pair) for pair in device.tensor(learned["prototypes"])]

    @staticmethod
    def learn(
        settings: MpaSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        # The caller may have switched gradients off.
        with torch.inference_mode(False), torch.enable_grad():
            network = starting_network(settings, device)
            report("Encoding the references")
            examples = examples_of(network, references)
            if settings.steps:
                Adaptation(network, settings, references, examples).run()
        with torch.no_grad():
            features = [network.features([each.embedding])[0] for each in examples]
            classes = range(len(references[0].masks))
            prototypes = [
                torch.stack(prototypes_of(labelled(features, examples, number)))
                for number in classes
            ]
        return {**network.weights(), "prototypes": torch.stack(prototypes).cpu().numpy()}

    @torch.no_grad()
    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        pictures = [tile.rgb for tile in tiles]
        scores = []
        for features in self._network.features(self._network.embed(pictures)):
            logits = torch.stack(
                [predict_refined(features, prototypes) for prototypes in self._prototypes]
            )
            scores.append(Scores(logits.view(-1, *features.shape).cpu().numpy()))
        return scores

    @torch.no_grad()
    def compare(self, picture: RGBImage) -> NDArray[np.float32]:
        (features,) = self._network.features(self._network.embed([picture]))
        prototypes = normalize(
            torch.stack([each for pair in self._prototypes for each in pair]), dim=1
        )
        return (features.unit @ prototypes.T).cpu().numpy()
