"""Show the picture that the network sees, and take a layer's own contrast limits."""

from functools import partial

import numpy as np
from napari.layers import Image as ImageLayer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_fewshot.core.arrays import RGBImage
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.region import Region
from napari_fewshot.gui.annotation_view import AnnotationView
from napari_fewshot.gui.layers import channel_groups, is_same
from napari_fewshot.gui.parts import button, fill
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.session.jobs import Job

AS_SEEN = "as the network sees it"


class ContrastTools(QWidget):
    """Buttons to see the network's picture and to copy a layer's contrast limits."""

    limits_taken = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.show_button = button(
            "Show what the network sees",
            "Add a layer with the plane in view, as the last run showed it to the network.",
            partial(workspace.session.jobs.add, self._prepare_picture),
        )
        self.limits_button = button(
            "Use the layer's contrast limits",
            "Copy the reference image's limits into 'contrast'. Every image is then shown so.",
            self._take_limits,
        )
        fill(QVBoxLayout(self), [self.show_button, self.limits_button])

    def _prepare_picture(self) -> Job[RGBImage]:
        segmenter = self._workspace.session.segmenter
        shown = self._workspace.view
        if segmenter is None or shown is None:
            raise FewshotError("Press Run first, and look at an image that has a result.")
        region = shown.region
        is_tiled = shown.annotation.tile_shape is not None

        def work() -> list[RGBImage]:
            segmenter.check(region.image)
            view = segmenter.predictor.view.for_image(region.image, is_tiled=is_tiled)
            return [view.picture(region)]

        return Job(work, partial(_show, shown, region), "The new layer is what the network sees.")

    def _take_limits(self) -> None:
        workspace = self._workspace
        layers = workspace.view.images if workspace.view else []
        if workspace.reference_layers:
            reference = workspace.reference_layers[0][0]
            groups = channel_groups(workspace.viewer)
            layers = next((group for group in groups if is_same(group[0], reference)), layers)
        if not layers:
            workspace.jobs.said.emit("Choose a reference first.")
            return
        ends = [end for layer in layers for end in layer.contrast_limits]
        self.limits_taken.emit(",".join(f"{end:.6g}" for end in ends))


def _show(shown: AnnotationView, region: Region, picture: RGBImage) -> None:
    """Put a picture on its own plane, under the result."""
    if not shown.is_whole:
        return
    stack_axes = [axis for axis, part in enumerate(region.index) if not isinstance(part, slice)]
    layer = shown.show_extra(AS_SEEN, ImageLayer, np.expand_dims(picture, stack_axes), rgb=True)
    corner = [part.start if isinstance(part, slice) else part for part in region.index]
    image = shown.images[0]
    layer.translate = image.translate + image.rotate @ (np.multiply(corner, image.scale))
    shown.put_under_labels(layer)
