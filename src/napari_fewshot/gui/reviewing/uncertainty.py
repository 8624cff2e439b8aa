"""The overlay that shows where the prediction in view is unsure."""

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import Colormap
from qtpy.QtWidgets import QCheckBox

from napari_fewshot.gui.annotation_view import UNCERTAINTY, AnnotationView
from napari_fewshot.gui.block_layer import block_pyramid
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.store.block_array import read_uncertainty

_CLEAR_TO_YELLOW = [(1, 0.2, 0.6, 0), (1, 0.3, 0.5, 0.55), (1, 1, 0, 0.9)]


class UncertaintyBox(QCheckBox):
    """The check box for the uncertainty overlay.

    While it is ticked, the image in view has the overlay.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Uncertainty")
        self.setToolTip("Pink to yellow where the prediction is unsure.")
        self._workspace = workspace
        self._view: AnnotationView | None = None
        self.toggled.connect(self._update)
        workspace.moved.connect(self._update)

    def _update(self) -> None:
        before = self._view
        view = self._workspace.view if self.isChecked() else None
        if view is before:
            return
        self._view = view  # First, as adding a layer moves the selection, which calls this again.
        if before:
            before.drop_extras(UNCERTAINTY)
        if view:
            data = block_pyramid(view.annotation, np.uint8, read_uncertainty)
            colormap = Colormap(_CLEAR_TO_YELLOW, name=UNCERTAINTY)
            view.show_extra(
                UNCERTAINTY, Image, data, rgb=False, colormap=colormap, contrast_limits=(0, 255)
            )
