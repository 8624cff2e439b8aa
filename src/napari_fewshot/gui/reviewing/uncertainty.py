"""The overlay that shows where the prediction in view is unsure."""

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import Colormap
from qtpy.QtWidgets import QCheckBox

from napari_fewshot.annotation.record import Packed
from napari_fewshot.gui.results import SheetView
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.images.labels import enlarge

_ROLE = "uncertainty"
_CLEAR_TO_YELLOW = [(1, 0.2, 0.6, 0), (1, 0.3, 0.5, 0.55), (1, 1, 0, 0.9)]


class UncertaintyBox(QCheckBox):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Uncertainty")
        self.setToolTip("Pink to yellow where the prediction is unsure.")
        self._workspace = workspace
        self._shown: tuple[SheetView | None, Packed | None] = (None, None)
        self._is_updating = False
        for signal in (self.toggled, workspace.moved, workspace.changed):
            signal.connect(self._update)

    def _update(self) -> None:
        if self._is_updating:  # Adding a layer moves the selection, which calls this again.
            return
        view = self._workspace.view if self.isChecked() else None
        prediction = view.place.record.prediction if view else None
        grid = prediction.uncertainty if prediction else None
        (before, _), wanted = self._shown, (view, grid)
        if wanted == self._shown:
            return
        self._is_updating, self._shown = True, wanted
        try:
            if before and before is not view:
                before.drop_extras(_ROLE)
            if view:
                sheet = view.sheet
                plane = enlarge(
                    grid.unpack() * 17 if grid else np.zeros((1, 1), np.uint8), sheet.plane_shape
                )
                others = [axis for axis in range(len(sheet.shape)) if axis not in sheet.plane_axes]
                data = np.broadcast_to(np.expand_dims(plane, others), sheet.shape)
                colormap = Colormap(_CLEAR_TO_YELLOW, name="uncertainty")
                view.show_extra(
                    _ROLE, Image, data, rgb=False, colormap=colormap, contrast_limits=(0, 255)
                )
        finally:
            self._is_updating = False
