"""Fit and apply MPA: adapt the network, then match targets against the references' prototypes."""

from collections.abc import Sequence

import torch
from torch.nn.functional import normalize

from napari_fewshot.core.arrays import Floats, NamedArrays, RGBImage
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile, Tile
from napari_fewshot.features.device import Device
from napari_fewshot.methods.mpa.adaptation import Adaptation, encode_examples, with_labels
from napari_fewshot.methods.mpa.chains import prototypes_of
from napari_fewshot.methods.mpa.meta_training import starting_network
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.prototypes import Prototypes, predict_refined
from napari_fewshot.methods.mpa.settings import MpaSettings
from napari_fewshot.methods.protocol import Scores


class MpaModel:
    """Fitted MPA. See `Model` for the contract."""

    def __init__(self, settings: MpaSettings, device: Device, learned: NamedArrays) -> None:
        self._network = Network(settings, device)
        self._network.load_head_weights(learned)
        # (classes, foreground and background, channels)
        self._prototypes = device.tensor(learned["prototypes"])

    @staticmethod
    def learn(
        settings: MpaSettings, device: Device, references: Sequence[LabelledTile]
    ) -> NamedArrays:
        """Adapt the network's head, and return its weights with every class's prototypes."""
        # The caller may have switched gradients off.
        with torch.inference_mode(False), torch.enable_grad():
            network = starting_network(settings, device)
            report("Encoding the references")
            examples = encode_examples(network, references)
            if settings.steps > 0:
                Adaptation(network, settings, references, examples).run()

        with torch.no_grad():
            # One at a time, as there may be too many references for a batch.
            features = [network.features([example.embedding])[0] for example in examples]
            prototypes = []
            for class_index in range(len(references[0].masks)):
                supports = with_labels(features, examples, class_index)
                prototypes.append(torch.stack(prototypes_of(supports)))
        return {**network.head_weights(), "prototypes": torch.stack(prototypes).cpu().numpy()}

    @torch.no_grad()
    def score(self, tiles: Sequence[Tile]) -> list[Scores]:
        """Compute every class's logits on each tile, on the network's feature grid."""
        embeddings = self._network.embed([tile.rgb for tile in tiles])
        scores = []
        for features in self._network.features(embeddings):
            per_class = [predict_refined(features, Prototypes(*pair)) for pair in self._prototypes]
            logits = torch.stack(per_class).view(-1, *features.shape)
            scores.append(Scores(logits.cpu().numpy()))
        return scores

    @torch.no_grad()
    def compare(self, picture: RGBImage) -> Floats:
        """Compute the cosines between a picture's features and all the prototypes."""
        (features,) = self._network.features(self._network.embed([picture]))
        prototypes = normalize(self._prototypes.flatten(0, 1), dim=1)
        return (features.unit @ prototypes.T).cpu().numpy()
