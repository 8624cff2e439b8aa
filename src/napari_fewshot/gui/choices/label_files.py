"""Labels that came from a file: bring them onto their image, and show them there."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from napari.utils import Colormap

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.orientation import Turn
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.gui.layer_files import (
    FILE,
    IS_AS_STORED,
    SOURCE,
    file_of,
    is_as_stored,
    open_again,
    source_of,
    stored_turn,
)
from napari_fewshot.gui.layers import (
    CLASS_NAMES,
    OUTLINES,
    RESULT_MARK,
    channel_groups,
    image_of,
    shape_of,
)
from napari_fewshot.io.labels import labels_for, labels_from_mask
from napari_fewshot.io.labels.placing import is_on_map, voxel_mapping
from napari_fewshot.io.reading import open_image, stem_of, suffix_of

_MAX_TILT = 1e-3
_MASK_OPACITY = 0.5


def mask_file_of(layer: Layer) -> Path | None:
    """Return the file of a mask's layer, if it is one that we read."""
    path = None if RESULT_MARK in layer.metadata else source_of(layer)
    return path if path and path.exists() and suffix_of(path) else None


def prepare_reading(
    labels: Layer, data: LazyArray, image_layer: ImageLayer, image: Image, *, is_literal: bool
) -> Callable[[], LabelledImage]:
    """Return the work of reading a mask's file as the command would, for a worker thread.

    `data` are the layer's values, which replace the file's, as the user may have painted on them.
    """
    path = mask_file_of(labels)
    assert path is not None
    is_picture = isinstance(labels, ImageLayer) and (
        labels.rgb or suffix_of(path) in (".jpg", ".jpeg")
    )
    is_own_array = isinstance(data, np.ndarray) and not is_picture
    turn = stored_turn(path) if is_as_stored(labels) else Turn()
    metadata = _file_metadata(image_layer)
    name = labels.name

    def read() -> LabelledImage:
        try:
            mask = open_image(path, as_labels=True)
            if is_own_array:
                mask = _with_values(mask, turn.apply(np.asarray(data), (-2, -1)))
            return _on_layer(
                partial(labels_from_mask, mask=mask, path=path, is_literal=is_literal),
                image,
                metadata,
            )
        except FewshotError as error:
            raise FewshotError(f"Layer '{name}': {error}") from error

    return read


def rasterise_for_a_layer(viewer: Viewer, path: Path) -> tuple[ImageLayer, LabelledImage]:
    """Find the image that a file's polygons lie on: one of their name, or else the one in sight."""
    known: dict[int, str] = {}
    for layer in viewer.layers:
        known |= layer.metadata.get(CLASS_NAMES, {}) if OUTLINES in layer.metadata else {}

    def likelihood(group: list[ImageLayer]) -> tuple[bool, ...]:
        first = group[0]
        is_named = path.stem.startswith(stem_of(source_of(first) or Path(first.name)))
        return is_named, first in viewer.layers.selection, first.visible

    errors = []
    for group in sorted(channel_groups(viewer), key=likelihood)[::-1]:
        try:
            read = partial(labels_for, path=path, class_names=known)
            return group[0], _on_layer(read, image_of(group, viewer), _file_metadata(group[0]))
        except FewshotError as error:
            errors.append(error)
    raise errors[0] if errors else FewshotError(f"Open the image first, and then {path.name}.")


def lay_on(labels: Layer, image: ImageLayer) -> None:
    """Move a mask's layer to where its file says that it lies on an image. Its data stay."""
    if mask_file_of(labels) is None or labels.ndim != image.ndim:
        return
    if isinstance(labels, ImageLayer) and file_of(labels) and labels.opacity == 1:
        _let_the_image_show(labels)
    to_image = _mask_to_image(labels, image)
    if to_image is None:
        return
    wanted = _to_world(image) @ to_image
    present = _to_world(labels)
    if not np.allclose(wanted, present, atol=1e-2 * np.abs(image.scale).min()):
        labels.affine = wanted @ np.linalg.solve(present, labels.affine.affine_matrix)
        labels.units = image.units


def _let_the_image_show(mask: ImageLayer) -> None:
    """As an image, a mask is opaque and nearly black."""
    mask.opacity = _MASK_OPACITY
    if not mask.rgb:
        mask.colormap = Colormap([(0, 0, 0, 0), (1, 1, 0, 1)], name="mask")
        mask.contrast_limits = (0, 1)
        mask.blending = "translucent_no_depth"


def _file_metadata(layer: ImageLayer) -> dict[str, Any]:
    source = source_of(layer)
    return {SOURCE: source, FILE: file_of(layer), IS_AS_STORED: is_as_stored(layer)}


def _on_layer(
    read: Callable[[Image], LabelledImage], image: Image, metadata: Mapping[str, Any]
) -> LabelledImage:
    """Read labels for the image in a layer's file, and lay them as the layer holds that."""
    turn = Turn()
    in_file = None
    with suppress(FewshotError):  # The file may be gone, or of a kind that only napari reads.
        in_file = metadata[FILE].blank() if metadata[FILE] else open_again(metadata)
    if in_file and metadata[IS_AS_STORED]:
        turn = stored_turn(metadata[SOURCE])
    *stack_shape, height, width = image.shape
    if in_file is None or in_file.shape != (*stack_shape, *turn.pair((height, width))):
        return read(image)
    labelled = read(in_file)
    labels = labelled.labels
    if turn != Turn() and isinstance(labels, np.ndarray):
        labels = turn.undo(labels, (-2, -1))
    return replace(labelled, image=image, labels=labels)


def _with_values(mask: Image, values: Array) -> Image:
    """Put a layer's values in place of its file's. What the file leaves unknown stays so."""
    if values.shape != mask.shape:
        return Image.from_array(values)
    if mask.is_map:
        stored = mask.plane().read()[..., 0]
        values = np.ma.masked_array(values, np.ma.getmaskarray(stored) & (values == stored.data))
    return replace(mask, levels=(values,), axes=mask.label_axes, is_rgb=False)


def _mask_to_image(labels: Layer, image: ImageLayer) -> Array | None:
    """Return the matrix between two layers' indices, if napari can show one over the other."""
    size = labels.ndim
    matrix = np.eye(size + 1)
    mask_file = file_of(labels)
    image_file = file_of(image)
    if mask_file and image_file:
        mask = mask_file.blank()
        under = image_file.blank()
        if is_on_map(mask) and is_on_map(under):
            return _between_maps(mask, under)
        if (mapping := voxel_mapping(under, mask)) is not None:
            count = min(size, 3)
            order = [*range(count)[::-1], 3]
            matrix[-count - 1 :, -count - 1 :] = np.linalg.inv(mapping)[np.ix_(order, order)]
            is_tilted = count == 3 and np.abs(matrix[-4, -3:-1]).max() > _MAX_TILT
            return None if is_tilted else matrix
    ratios = np.divide(shape_of(image), shape_of(labels))
    if not image.multiscale and (ratios != 1).any():
        return None
    matrix[:size, :size] *= ratios
    matrix[:size, size] = (ratios - 1) / 2
    return matrix


def _between_maps(mask: Image, under: Image) -> Array | None:
    from napari_fewshot.io.warping import carry_over

    height, width = mask.plane_shape
    corners = np.array([[0, 0], [height - 1, 0], [0, width - 1]])
    moved = carry_over(corners[:, ::-1] + 0.5, mask, under)[:, ::-1] - 0.5
    if not np.isfinite(moved).all():
        return None
    ones = np.ones((3, 1))
    matrix: Array = np.linalg.solve(np.hstack([corners, ones]), np.hstack([moved, ones])).T
    return matrix


def _to_world(layer: Layer) -> Array:
    """Return the matrix from a layer's indices to the world."""
    size = layer.ndim
    origin = np.array(layer.data_to_world(np.zeros(size)))
    matrix = np.eye(size + 1)
    matrix[:size, :size] = np.transpose(
        [layer.data_to_world(step) - origin for step in np.eye(size)]
    )
    matrix[:size, size] = origin
    return matrix
