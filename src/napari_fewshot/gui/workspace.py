"""The sheets being worked on, and which is in view: the viewer's own images, or a project's, one at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_fewshot.annotation.project import Project
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.gui.files import SOURCE, layer_of
from napari_fewshot.gui.layers import channel_groups, planes_of
from napari_fewshot.gui.results import SheetView


class Workspace(QObject):
    changed = Signal(object)
    """A `Place`, or None if the sheets themselves changed."""
    moved = Signal()
    stroke_ended = Signal()
    run_undone = Signal(object)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.project: Project | None = None
        self.colours_from: Sequence[Any] = ()
        self.classes: Sequence[int] = ()
        self.class_names: dict[int, str] = {}
        """Change it in place: the results' metadata holds it, for saving polygons."""
        self._own_views: dict[Sheet, SheetView] = {}
        self._project_view: SheetView | None = None
        self._hidden: set[Any] = set()
        viewer.layers.events.removed.connect(self._drop_broken_views)
        viewer.dims.events.point.connect(self._on_moved)
        viewer.layers.selection.events.active.connect(self._on_moved)

    @property
    def sheets(self) -> list[Sheet]:
        return self.project.sheets if self.project else list(self._own_views)

    @property
    def views(self) -> dict[Sheet, SheetView]:
        if not self.project:
            return self._own_views
        return {self._project_view.sheet: self._project_view} if self._project_view else {}

    @property
    def view(self) -> SheetView | None:
        """The visible one whose layer is selected, or else the topmost."""
        layers, selected = (
            self.viewer.layers,
            {layer.unique_id for layer in self.viewer.layers.selection},
        )
        visible = [
            view for view in self.views.values() if any(each.visible for each in view.images)
        ]
        chosen = [
            v
            for v in visible
            if any(e is not None and e.unique_id in selected for e in (v.labels, *v.images))
        ]
        positions = {layer.unique_id: position for position, layer in enumerate(layers)}
        return max(
            chosen or visible,
            key=lambda view: positions.get(view.images[0].unique_id, -1),
            default=None,
        )

    @property
    def place(self) -> Place | None:
        return view.place if (view := self.view) else None

    def take_up(self, images: Sequence[Any], *, if_known: bool = False) -> list[Any]:
        """Each image layer's sheet, with its data, name and planes as they are now. `if_known` makes no new one."""
        self._drop_broken_views()
        groups = {group[0].unique_id: group for group in channel_groups(self.viewer)}
        known = {view.images[0].unique_id: sheet for sheet, view in self._own_views.items()}
        found = [(groups[image.unique_id], known.get(image.unique_id)) for image in images]
        sheets = [
            None if if_known and sheet is None else self._renew(layers, sheet)
            for layers, sheet in found
        ]
        self.changed.emit(None)
        return sheets

    def _renew(self, layers: list[Any], sheet: Sheet | None) -> Sheet:
        planes, name = planes_of(layers, self.viewer), layers[0].name
        if sheet is not None and sheet.shape != planes.shape:
            self._own_views.pop(sheet).close()
        if sheet is None or sheet.shape != planes.shape:
            sheet = self._listen_to(Sheet(name, planes.shape, lambda: planes, planes.plane_axes))
            self._own_views[sheet] = SheetView(self.viewer, sheet, layers, self.class_names)
        sheet.name, sheet.read, self._own_views[sheet].images = name, lambda: planes, layers
        sheet.turn(planes.plane_axes)
        return sheet

    def go_to(self, place: Place) -> None:
        if self.project and place.sheet not in self.views:
            self._show_file(place.sheet)
        view = self.views[place.sheet]
        view.show_labels(self.colours_from, self.classes)
        if len(self.views) > 1:
            self._show_only(view)
        self.viewer.layers.selection.active = view.labels
        view.slide_to(place)
        self.moved.emit()

    def open(self, project: Project) -> None:
        self.project, self.colours_from = project, ()
        for sheet in project.sheets:
            self._listen_to(sheet)
        self.changed.emit(None)

    def close_project(self, *, remove_layers: bool = True) -> None:
        if self.project:
            if view := self._project_view:
                view.sheet.end_stroke(range(len(view.sheet)))
            self.project.close()
            self.project = self._project_view = None
            if view and remove_layers:
                self._remove(view)
                self.changed.emit(None)

    def _show_only(self, view: SheetView) -> None:
        """Channels that the user had hidden stay so."""
        own = {layer.unique_id for layer in view.layers}
        channels = {layer.unique_id for layer in view.images[1:]}
        for layer in self.viewer.layers:
            if layer.unique_id not in own and layer.visible:
                layer.visible = False
                self._hidden.add(layer.unique_id)
            elif (
                layer.unique_id in own
                and not layer.visible
                and layer.unique_id not in channels - self._hidden
            ):
                layer.visible = True
        self._hidden -= own

    def _show_file(self, sheet: Sheet) -> None:
        (data, properties), before = layer_of(sheet.read()), self._project_view
        source = {SOURCE: str(self.project.folder / sheet.name)} if self.project else {}
        label = before.labels.selected_label if before else 1
        self._project_view = None
        if before and _can_show(before.images, data, properties):
            before.close()
            (image,) = before.images
            image.data, image.name, image.metadata, image.scale = (
                data,
                sheet.name,
                source,
                properties["scale"],
            )
            image.reset_contrast_limits_range()
            image.reset_contrast_limits()
            (view := SheetView(self.viewer, sheet, [image], self.class_names)).take_over(before)
        else:
            added = self.viewer.add_image(data, name=sheet.name, metadata=source, **properties)
            view = SheetView(
                self.viewer,
                sheet,
                list(added) if "channel_axis" in properties else [added],
                self.class_names,
            )
            view.show_labels()
            if before:
                for name in ("brush_size", "opacity", "contour", "mode"):
                    setattr(view.labels, name, getattr(before.labels, name))
                self._remove(before)
        if label > np.iinfo(view.labels.data.dtype).max:
            view.labels.data = view.labels.data.astype(np.min_scalar_type(label))
        view.labels.selected_label, self._project_view = label, view
        if not before or before.sheet.plane_shape != sheet.plane_shape:
            self.viewer.reset_view()

    def _remove(self, view: SheetView) -> None:
        view.close()
        for layer in view.layers:
            self.viewer.layers.remove(layer)

    def _listen_to(self, sheet: Sheet) -> Sheet:
        sheet.changed.connect(self._on_changed)
        sheet.stroke_ended.connect(self._on_stroke_ended)
        sheet.run_undone.connect(self._on_run_undone)
        return sheet

    def _drop_broken_views(self, _event: Any = None) -> None:
        for sheet in [sheet for sheet, view in self._own_views.items() if not view.is_whole]:
            self._own_views.pop(sheet).close()
            sheet.is_wanted = False
            self.changed.emit(None)
        if (view := self._project_view) and not view.is_whole:
            self._project_view = None
            view.close()
            # Labels that are no longer saved must not be painted on.
            view.labels.editable = False

    def _on_moved(self, _event: Any = None) -> None:
        self.moved.emit()

    def _on_changed(self, place: Place) -> None:
        self.changed.emit(place)

    def _on_stroke_ended(self) -> None:
        self.stroke_ended.emit()

    def _on_run_undone(self, run: object) -> None:
        self.run_undone.emit(run)


def _can_show(images: Sequence[Any], data: Any, properties: dict[str, Any]) -> bool:
    """Whether a file's layer fits into the one that is there."""
    image = images[0]
    is_alike = (image.data.ndim, image.data.dtype, image.rgb) == (
        data.ndim,
        data.dtype,
        properties["rgb"],
    )
    is_single = len(images) == 1 and "channel_axis" not in properties
    return bool(is_single and is_alike and tuple(map(str, image.units)) == properties["units"])
