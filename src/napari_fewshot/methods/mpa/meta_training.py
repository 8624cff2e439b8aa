"""Pretrain MPA's network with plain SSP episodes on another data set, and start from the result."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.progress import report
from napari_fewshot.core.tile import LabelledTile
from napari_fewshot.features.device import Device
from napari_fewshot.features.weights import Weights
from napari_fewshot.io.archive import read_archive, write_archive
from napari_fewshot.methods.mpa.adaptation import encode_examples, with_labels
from napari_fewshot.methods.mpa.chains import dual_chain_loss
from napari_fewshot.methods.mpa.descent import Descent
from napari_fewshot.methods.mpa.network import Network
from napari_fewshot.methods.mpa.settings import MpaSettings

BATCH = 4
"""Episodes in each step."""


def meta_train(
    settings: MpaSettings, device: Device, batches: Iterable[Sequence[LabelledTile]], output: Path
) -> None:
    """Take one step on each batch, and write the trained head to `output`.

    A batch holds `BATCH` episodes of one class each: a support, its query, the next support, and
    so on.
    """
    network = starting_network(settings, device)
    descent = None
    for step, batch in enumerate(batches, start=1):
        examples = encode_examples(network, batch)
        embeddings = [example.embedding for example in examples]
        if descent is None:
            descent = Descent(network, embeddings, settings.learning_rate)
        images = with_labels(network.features(embeddings), examples, class_index=0)
        episodes = zip(images[::2], images[1::2], strict=True)
        losses = [dual_chain_loss([support], [query], reverse=False) for support, query in episodes]
        loss_value = descent.step(torch.stack(losses).mean())
        report("Pretraining", step, settings.steps, {"loss": loss_value})
    header = {"start_for": _describe(settings), "weights": network.frozen.weights.digest}
    write_archive(output, header, network.head_weights())


def starting_network(settings: MpaSettings, device: Device) -> Network:
    """Build the network, with the pretrained head that `settings.start` names, if any."""
    network = Network(settings, device)
    if settings.start is not None:
        header, head_weights = read_archive(settings.start.expanduser())
        _check_start(header, settings, network.frozen.weights)
        network.load_head_weights(head_weights)
    return network


def _check_start(header: dict[str, object], settings: MpaSettings, backbone: Weights) -> None:
    """Refuse a file that is not a start, or that was pretrained on another backbone."""
    if "start_for" not in header:
        raise FewshotError(f"{settings.start} was not made by `fewshot pretrain`.")
    if header["start_for"] != _describe(settings):
        raise FewshotError(
            f"{settings.start} was pretrained with {header['start_for']}, "
            f"but this run has {_describe(settings)}. Choose the same preset."
        )
    # A start of format 1 does not name its weights.
    if "weights" in header and header["weights"] != backbone.digest:
        raise FewshotError(
            f"{settings.start} was pretrained on other weights than those of {backbone.name}. "
            "Set backbone to the weights that it was pretrained on, or pretrain again."
        )


def _describe(settings: MpaSettings) -> str:
    """Name the backbone by the last part of its path, which a local copy of a hub model shares."""
    return f"{settings.encoder} ({Path(settings.backbone).name})"
