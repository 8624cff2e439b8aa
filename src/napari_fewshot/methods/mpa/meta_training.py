"""The source-trained variant: plain SSP episodes on another labelled data set, and the file that keeps the result."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.features.device import Device
from napari_fewshot.io.archive import read_archive, write_archive
from napari_fewshot.methods.mpa.adaptation import examples_of, labelled
from napari_fewshot.methods.mpa.chains import dual_chain_loss
from napari_fewshot.methods.mpa.descent import Descent
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.settings import MpaSettings

BATCH = 4


def meta_train(
    settings: MpaSettings, device: Device, batches: Iterable[Sequence[LabelledTile]], output: Path
) -> None:
    """Each batch holds `BATCH` episodes of one class each: a support, its query, the next support, and so on."""
    network = starting_network(settings, device)
    descent = None
    for step, batch in enumerate(batches, start=1):
        examples = examples_of(network, batch)
        embeddings = [each.embedding for each in examples]
        descent = descent or Descent(network, embeddings, settings.learning_rate)
        images = labelled(network.features(embeddings), examples, 0)
        episodes = zip(images[::2], images[1::2], strict=True)
        loss = torch.stack(
            [dual_chain_loss([support], [query], reverse=False) for support, query in episodes]
        ).mean()
        report("Pretraining", step, settings.steps, {"loss": descent.step(loss)})
    write_archive(output, {"start_for": _describe(settings)}, network.weights())


def starting_network(settings: MpaSettings, device: Device) -> Network:
    network = Network(settings, device)
    if settings.start is not None:
        header, weights = read_archive(settings.start.expanduser())
        if "start_for" not in header:
            raise FewshotError(f"{settings.start} was not made by `fewshot pretrain`.")
        if header["start_for"] != _describe(settings):
            raise FewshotError(
                f"{settings.start} was pretrained with {header['start_for']}, but this run has {_describe(settings)}. "
                "Choose the same preset."
            )
        network.load_weights(weights)
    return network


def _describe(settings: MpaSettings) -> str:
    """By the weights' last name, so that a local copy of a hub model counts as the same."""
    return f"{settings.encoder} ({Path(settings.backbone).name})"
