"""Show a project's images in the viewer, one at a time."""

import numpy as np
from napari import Viewer

from napari_fewshot.core.image import Image
from napari_fewshot.gui import canvas_layer
from napari_fewshot.gui.annotation_view import AnnotationView
from napari_fewshot.gui.layer_files import metadata_for
from napari_fewshot.gui.reader import LayerData, LayerOptions, as_layer
from napari_fewshot.store.annotation import Annotation

_TOOL_SETTINGS = ("brush_size", "opacity", "contour", "mode")


def show_file(
    viewer: Viewer, annotation: Annotation, image: Image, before: AnnotationView | None
) -> AnnotationView:
    """Show an image and its labels in place of another's, and keep the user's tools as they are."""
    data, options = as_layer(image)
    metadata = metadata_for(image)
    old_labels = before.labels if before else None
    label = old_labels.selected_label if old_labels is not None else 1

    if before and _can_reuse(before, data, options):
        before.close()
        (layer,) = before.images
        layer.data = data
        layer.name = annotation.name
        layer.metadata = metadata
        layer.scale = options["scale"]
        layer.reset_contrast_limits_range()
        layer.reset_contrast_limits()
        view = AnnotationView(viewer, annotation, [layer])
        view.take_over(before)
    else:
        added = viewer.add_image(data, name=annotation.name, metadata=metadata, **options)
        view = AnnotationView(viewer, annotation, added if "channel_axis" in options else [added])
        view.show_labels()
        if before:
            for name in _TOOL_SETTINGS:
                setattr(view.labels, name, getattr(old_labels, name))
            remove_view(viewer, before)

    if view.labels is not None:
        view.labels.make_room_for(label)
        view.labels.selected_label = label
    if before is None or before.annotation.image.plane_shape != image.plane_shape:
        viewer.reset_view()
    return view


def remove_view(viewer: Viewer, view: AnnotationView) -> None:
    """Close a view, and take its layers out of the viewer."""
    view.close()
    for layer in view.layers:
        viewer.layers.remove(layer)


def remove_leftovers(viewer: Viewer, view: AnnotationView) -> None:
    """Remove what is left of a closed view, but for its labels, which a script may have changed."""
    for layer in view.layers:
        if layer is not view.labels:
            viewer.layers.remove(layer)


def _can_reuse(view: AnnotationView, data: LayerData, options: LayerOptions) -> bool:
    """Tell whether a file's layer fits into the one that is there."""
    layer = view.images[0]
    is_single = len(view.images) == 1 and "channel_axis" not in options
    is_plain = isinstance(data, np.ndarray) and isinstance(view.labels, canvas_layer.Labels)
    if not is_single or not is_plain or isinstance(data, list):
        return False
    is_alike = (len(layer.data.shape), layer.data.dtype) == (len(data.shape), data.dtype)
    has_same_units = tuple(map(str, layer.units)) == options["units"]
    return bool(is_alike and layer.rgb == options["rgb"] and has_same_units)
