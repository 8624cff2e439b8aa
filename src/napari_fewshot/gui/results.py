"""A sheet and its layers. Main thread only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Points
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_fewshot.annotation.rounds import Predicted
from napari_fewshot.annotation.sheet import Place, Sheet
from napari_fewshot.gui.files import CLASS_NAMES, IS_AS_STORED, SOURCE, source_of
from napari_fewshot.gui.layers import RESULT_MARK, image_layers, placement_of
from napari_fewshot.gui.sheet_layer import Labels

_RED, _WHITE = (1.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)


class SheetView:
    """Each layer appears when it first has something to show."""

    def __init__(
        self, viewer: Any, sheet: Sheet, images: Sequence[Any], class_names: dict[int, str]
    ) -> None:
        """`images` has one layer, or one for each channel. `class_names` is shared, and may change."""
        self._class_names = class_names
        self._viewer, self.sheet, self.images = viewer, sheet, list(images)
        self.labels: Any = None
        self._extras: dict[str, Any] = {}
        self._points: dict[int, list[tuple[str, Any]]] = {}
        sheet.changed.connect(self._redraw)

    @property
    def layers(self) -> list[Any]:
        own = (*self.images, self.labels, *self._extras.values())
        return [layer for layer in own if layer is not None and layer in self._viewer.layers]

    @property
    def is_whole(self) -> bool:
        """Whether the user has left its image and its labels in the viewer."""
        has_labels = self.labels is None or (
            self.labels in self._viewer.layers and self.sheet.canvas is not None
        )
        return has_labels and self.images[0] in self._viewer.layers

    @property
    def place(self) -> Place:
        """The plane at the viewer's sliders."""
        point = np.rint(self.images[0].world_to_data(self._viewer.dims.point)).astype(int)
        return Place(
            self.sheet, self.sheet.planes_in(point.clip(0, np.array(self.sheet.shape) - 1))[0]
        )

    def slide_to(self, place: Place) -> None:
        dims, region = self._viewer.dims, place.region
        point = self.images[0].data_to_world([0 if isinstance(at, slice) else at for at in region])
        for axis, at in enumerate(region):
            if not isinstance(at, slice):
                dims.set_point(axis + dims.ndim - len(region), point[axis])

    def show_labels(self, references: Sequence[Any] = (), classes: Sequence[int] = ()) -> None:
        if self.labels is None:
            name, colormap = f"{self.images[0].name} segmented", _colormap(references, classes)
            self.labels = self._add_quietly(
                Labels(self.sheet, name=name, colormap=colormap, **self._properties())
            )

    def show_extra(self, role: str, kind: Any, data: Any, **style: Any) -> Any:
        """Make or update the layer that has this role."""
        if (layer := self._extras.get(role)) is not None and layer in self._viewer.layers:
            layer.data = data
            return layer
        layer = kind(data, name=f"{self.images[0].name} {role}", **style, **self._properties())
        self._extras[role] = self._add_quietly(layer)
        return layer

    def drop_extras(self, *roles: str) -> None:
        """By default, all."""
        for role in roles or list(self._extras):
            if (layer := self._extras.pop(role, None)) is not None and layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def take_over(self, other: "SheetView") -> None:
        """Reuse a closed view's labels layer, as napari takes half a second to remove one."""
        other.drop_extras()
        self.labels = other.labels
        self.labels.show_sheet(self.sheet)
        for name, value in self._properties().items():
            setattr(self.labels, name, value)
        self.labels.name = f"{self.images[0].name} segmented"

    def close(self) -> None:
        self.sheet.changed.disconnect(self._redraw)
        self.sheet.close_canvas()

    def _redraw(self, place: Place) -> None:
        """Redrawing for a plane that is out of view would take time from the worker."""
        if self.labels is None or self.sheet.canvas is None:
            return
        if self.labels.data is not self.sheet.canvas:
            self.labels.data = self.sheet.canvas
        dims = self._viewer.dims
        shown = {axis - (dims.ndim - len(self.sheet.shape)) for axis in dims.displayed}
        if shown != set(self.sheet.plane_axes) or place == self.place:
            self.labels.refresh(extent=False)

    def show_points(self, predicted: Predicted) -> None:
        place = predicted.place
        self._points[place.plane] = [
            (kind, _in_stack(points, place)) for kind, points in predicted.points.items()
        ]
        sets = [each for plane in self._points.values() for each in plane]
        if kinds := [kind for kind, points in sets for _ in points]:
            layer = self.show_extra(
                "points", Points, np.vstack([points for _, points in sets]), border_width=0
            )
            is_kept = np.array(kinds) == "kept"
            layer.features = {"kind": kinds}
            layer.face_color = np.where(is_kept[:, None], _RED, _WHITE)
            layer.size = max(self.sheet.plane_shape) * np.where(is_kept, 0.025, 0.012)

    def _properties(self) -> dict[str, Any]:
        image = self.images[0]
        metadata = {RESULT_MARK: True, SOURCE: source_of(image), CLASS_NAMES: self._class_names}
        metadata[IS_AS_STORED] = image.source.reader_plugin == "napari" and bool(image.source.path)
        return {"visible": image.visible, "metadata": metadata, **placement_of(image)}

    def _add_quietly(self, layer: Any) -> Any:
        """Add a layer under the next image up, so that it shows only over its own, and keep the selection."""
        layers = self._viewer.layers
        selected, own = list(layers.selection), layers.index(self.images[0])
        above = [
            position
            for image in image_layers(self._viewer)
            if (position := layers.index(image)) > own
        ]
        layers.insert(min(above, default=len(layers)), layer)
        layers.selection.clear()
        layers.selection.update(selected)
        return layer


def _in_stack(points: Any, place: Place) -> Any:
    in_plane = iter(points.T)
    return np.stack(
        [
            next(in_plane) if isinstance(at, slice) else np.full(len(points), at)
            for at in place.region
        ],
        1,
    )


def _colormap(references: Sequence[Any], classes: Sequence[int]) -> Any:
    """A copy of the first reference's colours. A class that they leave out takes a later reference's."""
    if not references:
        return None
    first = references[0].colormap
    if isinstance(first, CyclicLabelColormap):
        return CyclicLabelColormap(colors=np.array(first.colors), seed=first.seed)
    colours = dict(first.color_dict)
    for value in classes:
        if value not in colours:
            colours[value] = references[-1].get_color(value)
    return DirectLabelColormap(color_dict=colours)
