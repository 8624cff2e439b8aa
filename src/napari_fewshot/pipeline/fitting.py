"""Make a segmenter: fit one on references, or load one that was saved."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.reference import Reference
from napari_fewshot.io.arguments import (
    ChannelAxis,
    ImageLike,
    LabelsLike,
    PathLike,
    PixelSizeLike,
    as_pair,
)
from napari_fewshot.methods import DEFAULT_METHOD, find_method
from napari_fewshot.pipeline.header import Header, read_segmenter
from napari_fewshot.pipeline.predictor import Predictor, resolve_settings, restore, weight_digests
from napari_fewshot.pipeline.references import LabelKind, ReferenceFiles, find_references
from napari_fewshot.pipeline.scale import cut_large_references, typical_scale
from napari_fewshot.pipeline.segmenter import Segmenter, check_channels
from napari_fewshot.pipeline.training import prepare_references


def fit(
    references: Iterable[tuple[ImageLike, LabelsLike]],
    method: str = DEFAULT_METHOD,
    *,
    channel_axis: ChannelAxis = "auto",
    label_kind: LabelKind = "auto",
    pixel_size: PixelSizeLike = None,
    **options: object,
) -> Segmenter:
    """Learn to segment what the references' labels mark.

    Parameters
    ----------
    references : list of (image, labels)
        Planes or stacks, as arrays or paths. Labels are 0 for background and positive for
        classes. A stack's unpainted planes, and a masked array's masked pixels, are unknown.
    method : "probe", "cps" or "mpa"
        How to learn.
    channel_axis : int, None or "auto"
        An array's axis of channels. "auto" takes the axis that an image has and its labels lack.
    label_kind : "auto", "classes", "objects", "scribbles" or "part"
        What the labels are. "auto" takes them for complete masks, of classes or numbered objects.
    pixel_size : float or (height, width), optional
        Of the references. Use metres if the segmenter will also get files that state theirs.
    **options
        The method's settings, such as `preset` and `device`.

    Returns
    -------
    segmenter : Segmenter

    Examples
    --------
    >>> from napari_fewshot import fit
    >>> from napari_fewshot.sample import coins
    >>> stack, labels = coins()  # Twelve planes; the first is labelled.
    >>> segmenter = fit([(stack, labels)])
    >>> int(segmenter.predict(stack[5])[128, 128])
    1
    """
    find_method(method).settings.checked(options)  # Before the slow imports.
    references = list(references)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in references):
        raise FewshotError("References are a list of pairs: fit([(image, labels), ...]).")
    pairs = [as_pair(image, labels, channel_axis, pixel_size) for image, labels in references]
    segmenter = fit_references(find_references(pairs, label_kind), method, options)
    files = tuple(
        ReferenceFiles(Path(image).absolute(), Path(labels).absolute(), label_kind)
        for image, labels in references
        if isinstance(image, str | os.PathLike) and isinstance(labels, str | os.PathLike)
    )
    return replace(segmenter, reference_files=files)


def fit_references(
    references: Sequence[Reference], method: str, options: Mapping[str, object]
) -> Segmenter:
    """Fit a method on references that have been found already."""
    asked = find_method(method).settings.checked(options)
    if asked.tiling != "whole":
        references = cut_large_references(references)
    training = prepare_references(references, asked.channels)
    images = [reference.region.image for reference in references]
    richest = max(images, key=lambda image: image.channels)
    for image in images:
        check_channels(image, richest.channels)

    settings, device = resolve_settings(method, options)
    from napari_fewshot.features.device import explaining_out_of_memory

    model_class = find_method(method).model
    with explaining_out_of_memory(device):
        learned = model_class.learn(settings, device, training.tiles)
    channel_axis = richest.channel_axis
    header = Header(
        method=method,
        settings=settings.model_dump(mode="json"),
        classes=training.classes,
        channels=richest.channels,
        channel_axis=None if channel_axis is None else channel_axis - len(richest.axes),
        windows=training.contrast.usual_limits,
        mixing=training.contrast.projection,
        scale=typical_scale(references),
        weights=weight_digests(settings),
    )
    model = model_class(settings, device, learned)
    return Segmenter(Predictor(header, learned, settings, device, model))


def load(path: PathLike, **options: object) -> Segmenter:
    """Open a saved segmenter.

    Parameters
    ----------
    path : path
        A file that `Segmenter.save` or `fewshot fit` wrote.
    **options
        `device`, `cache_dir` and `tiling`; or `backbone`, `dino` and `sam`, to say where the same
        weights now are. Other weights are refused.

    Returns
    -------
    segmenter : Segmenter

    Examples
    --------
    >>> from napari_fewshot import fit, load
    >>> from napari_fewshot.sample import coins
    >>> fit([coins()]).save("coins.fewshot")
    >>> load("coins.fewshot", device="cpu").device
    'CPU'
    """
    header, learned = read_segmenter(Path(path))
    changeable = (*find_method(header.method).settings.LOCATIONS, "tiling")
    for name in options:
        if name not in changeable:
            raise FewshotError(
                f"A saved segmenter's '{name}' cannot be changed. "
                f"Only these can: {', '.join(changeable)}."
            )
    return Segmenter(restore(header, learned, options))
