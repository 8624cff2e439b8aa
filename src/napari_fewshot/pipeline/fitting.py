"""Make a segmenter: fit one on references, or load one that was saved."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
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
from napari_fewshot.pipeline.references import (
    Interpretation,
    LabelKind,
    ReferenceFiles,
    find_references,
)
from napari_fewshot.pipeline.scale import cut_large_references
from napari_fewshot.pipeline.sections import Planes, cut_alike
from napari_fewshot.pipeline.segmenter import Segmenter
from napari_fewshot.pipeline.stack_labels import (
    LABELLED_THROUGHOUT,
    NOTHING_TO_FOLLOW,
    empty_references,
    find_stack_labels,
)
from napari_fewshot.pipeline.summary import guesses_about_images
from napari_fewshot.pipeline.training import TrainingTiles, prepare_references


def fit(
    references: Iterable[tuple[ImageLike, LabelsLike]],
    method: str = DEFAULT_METHOD,
    *,
    channel_axis: ChannelAxis = "auto",
    label_kind: LabelKind = "auto",
    class_names: Mapping[int, str] | None = None,
    class_field: str | None = None,
    planes: Planes = "auto",
    pixel_size: PixelSizeLike = None,
    **options: object,
) -> Segmenter:
    """Learn to segment what the references' labels mark.

    Parameters
    ----------
    references : list of (image, labels)
        Planes or stacks, as arrays or paths. Labels are 0 for background and positive for
        classes. A stack's unpainted planes, and a masked array's masked pixels, are unknown.
        A path may also be a file of polygons, or a mask on another grid.
    method : "probe", "cps" or "mpa"
        How to learn.
    channel_axis : int, None or "auto"
        The axis of channels. "auto" takes a file's own, or the one that the labels lack.
    label_kind : "auto", "classes", "objects", "sparse", "scribbles" or "part"
        What the labels are. "auto" takes them for complete masks, of classes or numbered objects.
    class_names : mapping of int to str, optional
        A name for each label. Named values are classes, however alike they look.
    class_field : str, optional
        The attribute that holds each polygon's class. By default, the likeliest.
    planes : "auto", "axial", "coronal" or "sagittal"
        How to cut medical volumes. "auto" takes the planes that were painted, or scanned.
    pixel_size : float or (height, width), optional
        Of the references. Use metres if the segmenter will also get files that state theirs.
    **options
        The method's settings, such as `preset`, `device` and `follow`.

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
    pairs = []
    names = dict(class_names or {})
    for image, labels in references:
        pair = as_pair(
            image,
            labels,
            channel_axis,
            pixel_size,
            class_names=names,
            class_field=class_field,
            is_literal=label_kind == "classes",
        )
        pairs.append(pair)
    found = find_references(cut_alike(pairs, planes), label_kind, names)
    segmenter = fit_references(found, method, options)
    segmenter = segmenter.adjusted(class_names=segmenter.class_names | names)
    files = tuple(
        ReferenceFiles(Path(image).absolute(), Path(labels).absolute(), label_kind, class_field)
        for image, labels in references
        if isinstance(image, str | os.PathLike) and isinstance(labels, str | os.PathLike)
    )
    return replace(segmenter, reference_files=files)


def fit_references(found: Interpretation, method: str, options: Mapping[str, object]) -> Segmenter:
    """Fit a method on references that have been found already."""
    asked = find_method(method).settings.checked(options)
    empty = [] if asked.follow == "off" else empty_references(found.references)
    planes = references = [*found.references, *empty]
    if asked.tiling != "whole":
        references = cut_large_references(references)
    training = prepare_references(references, asked)
    images = [reference.region.image for reference in references]
    richest = max(images, key=lambda image: image.channels)
    sections = Counter(image.section for image in images if image.section)
    is_cut = any(it.tile_shape is None and it not in references for it in found.references)
    view = training.view
    followed = NOTHING_TO_FOLLOW
    if asked.follow != "off":
        followed = find_stack_labels(planes, found.guides, view, is_forced=asked.follow == "always")
    guesses = [*found.guesses, *guesses_about_images(training, images, is_cut=is_cut)]
    guesses += [LABELLED_THROUGHOUT] if empty else []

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
        channels=training.channels,
        channel_axis=None if channel_axis is None else channel_axis - len(richest.axes),
        band_names=next((image.band_names for image in images if image.band_names), ()),
        is_picture=_are_pictures(training, richest),
        contrast=view.contrast,
        has_flat_background=view.has_flat_background,
        section=sections.most_common(1)[0][0] if sections else None,
        depth_axis=_depth_axis(images) if followed.structures else None,
        turn=view.usual_turn,
        mixing=view.projection,
        scale=training.scale,
        class_names={label: name for label, name in found.class_names.items() if name},
        reference_count=len({each.region.plane.at_level(0) for each in found.references}),
        guesses=(*guesses, *followed.guesses),
        structures=followed.structures,
        stacks=followed.stacks,
        weights=weight_digests(settings),
    )
    model = model_class(settings, device, learned)
    return Segmenter(Predictor(header, {**learned, **followed.arrays}, settings, device, model))


def _depth_axis(images: Iterable[Image]) -> int | None:
    """Return the axis across the planes of the first volume that has no directions."""
    volume = next((it for it in images if len(it.shape) == 3 and not it.section), None)
    return min({0, 1, 2} - set(volume.plane_axes)) if volume else None


def _are_pictures(training: TrainingTiles, richest: Image) -> bool:
    """Tell grey and RGB from channels that mean something of their own."""
    view = training.view
    if view.channels:
        return training.channels == 1 or richest.is_rgb
    return len(view.contrast.usual) == 1


def load(path: PathLike, **options: object) -> Segmenter:
    """Open a saved segmenter.

    Parameters
    ----------
    path : path
        A file that `Segmenter.save` or `fewshot fit` wrote.
    **options
        `device`, `cache_dir`, `tiling` and `follow`; or `backbone`, `dino` and `sam`, to say
        where the same weights now are. Other weights are refused.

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
    changeable = (*find_method(header.method).settings.LOCATIONS, "tiling", "follow")
    for name in options:
        if name not in changeable:
            raise FewshotError(
                f"A saved segmenter's '{name}' cannot be changed. "
                f"Only these can: {', '.join(changeable)}."
            )
    return Segmenter(restore(header, learned, options))
