"""Show one annotation in napari's layers. Main thread only."""

import math
from collections.abc import Sequence

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer, Points, Shapes
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from qtpy.QtCore import QTimer

from napari_fewshot.core.arrays import Array
from napari_fewshot.core.region import Box, Region
from napari_fewshot.gui import block_layer, canvas_layer
from napari_fewshot.gui.layer_files import FILE, IS_AS_STORED, SOURCE, is_as_stored, source_of
from napari_fewshot.gui.layers import (
    CLASS_NAMES,
    RESULT_MARK,
    image_layers,
    placement_of,
    shown_axes,
)
from napari_fewshot.gui.reader import pyramid_steps
from napari_fewshot.session.prediction_run import Segmented
from napari_fewshot.store.annotation import Annotation
from napari_fewshot.store.history import History

MAX_PIXELS_IN_A_PLAIN_ARRAY = 256_000_000
UNCERTAINTY = "uncertainty"

_BLOCK_OUTLINE = "block"
_BLOCK_SHARE_OF_THE_CANVAS = 0.85
_MILLISECONDS_BETWEEN_BLOCKS = 2000
_RED = (1.0, 0.0, 0.0, 1.0)
_WHITE = (1.0, 1.0, 1.0, 1.0)
_PROMPT_SIZE = 0.025  # Of the plane's side.
_MATCH_SIZE = 0.012


class AnnotationView:
    """An image's layers and its result's. Each appears when it first has something to show."""

    def __init__(
        self, viewer: Viewer, annotation: Annotation, images: Sequence[ImageLayer]
    ) -> None:
        """`images` has one layer, or one for each channel."""
        self._viewer = viewer
        self.annotation = annotation
        self.images = list(images)
        self.labels: canvas_layer.Labels | block_layer.Labels | None = None
        self._extras: dict[str, Layer] = {}
        self._points: dict[tuple[int, ...], dict[str, Array]] = {}
        self._focus = (0, 0)
        """A pixel of the block under review."""
        self._central_block: Box | None = None
        self._redraw = QTimer()
        self._redraw.setSingleShot(True)
        self._redraw.timeout.connect(self._refresh)
        self._is_writing = False
        annotation.history = annotation.history or History()
        annotation.changed.connect(self._on_changed)
        annotation.painted.connect(self._on_painted)

    @property
    def layers(self) -> list[Layer]:
        """All of its layers that are in the viewer."""
        own = (*self.images, self.labels, *self._extras.values())
        return [layer for layer in own if layer is not None and layer in self._viewer.layers]

    @property
    def is_whole(self) -> bool:
        """Whether the user has left its image and its labels in the viewer."""
        labels = self.labels
        has_labels = labels is None or (labels in self._viewer.layers and labels.is_attached)
        return has_labels and self.images[0] in self._viewer.layers

    @property
    def fits_a_plain_array(self) -> bool:
        """Whether its labels are small enough to be held unpacked."""
        image = self.annotation.image
        has_pyramid = len(pyramid_steps(image.plane_shape)) > 1
        return math.prod(image.shape) <= MAX_PIXELS_IN_A_PLAIN_ARRAY and not has_pyramid

    @property
    def region(self) -> Region:
        """The plane at the viewer's sliders or, of a scene, its block under review."""
        position, _ = self._locate(self._viewer.dims.point)
        return self.annotation.unit_at(position, *self._focus)

    def go_to(self, region: Region, *, zoom: bool = True) -> None:
        """Move the sliders to a region's plane, and the camera to a block."""
        dims = self._viewer.dims
        box = region.box
        corners = self._in_data(region, np.array([[box.top, box.left], [box.bottom, box.right]]))
        start, end = (np.array(self.images[0].data_to_world(corner)) for corner in corners)
        missing = dims.ndim - len(start)
        for axis, part in enumerate(region.index):
            if not isinstance(part, slice):
                dims.set_point(axis + missing, start[axis])
        if zoom and not region.is_whole_plane:
            shown = [axis - missing for axis in dims.displayed[-2:]]
            camera = self._viewer.scene.camera
            camera.center = tuple((start + end)[shown] / 2)
            side = np.linalg.norm((end - start)[shown]) * max(box.shape) / math.hypot(*box.shape)
            camera.zoom = _BLOCK_SHARE_OF_THE_CANVAS * min(self._viewer.canvas.size) / side
        self._focus = (box.top, box.left)
        self.outline_block()

    def follow_camera(self) -> None:
        """Review the block in the middle of the canvas, once the user has moved another there."""
        point = list(self._viewer.dims.point)
        centre = self._viewer.scene.camera.center[-2:]
        for axis, coordinate in zip(self._viewer.dims.displayed[-2:], centre, strict=True):
            point[axis] = coordinate
        position, pixel = self._locate(point)
        central = self.annotation.unit_at(position, *pixel).box
        if central != self._central_block:
            self._central_block = central
            self._focus = pixel

    def outline_block(self) -> None:
        """Draw a frame around the block under review, if this is a scene."""
        region = self.region
        if region.is_whole_plane:
            self.drop_extras(_BLOCK_OUTLINE)
            return
        top, left, bottom, right = np.array(region.box) - 0.5
        corners = np.array([[top, left], [top, right], [bottom, right], [bottom, left]])
        frame = self._in_data(region, corners)
        shown = self._extras.get(_BLOCK_OUTLINE)
        if shown is None or not shown.nshapes or not np.allclose(shown.data[0], frame):
            style = {"face_color": "transparent", "edge_color": "yellow", "edge_width": 6}
            self.show_extra(_BLOCK_OUTLINE, Shapes, [frame], **style).editable = False

    def show_labels(self, references: Sequence[Layer] = (), classes: Sequence[int] = ()) -> None:
        """Add the result's layer, in the colours of the references' labels, unless it is there."""
        if self.labels is not None:
            self.labels.metadata[CLASS_NAMES] = self.annotation.class_names
            return
        properties = self._properties()
        properties["name"] = f"{self.images[0].name} segmented"
        properties["colormap"] = _colormap(references, classes)
        if self.fits_a_plain_array:
            self.labels = canvas_layer.Labels(self.annotation, **properties)
        else:
            self.labels = block_layer.Labels(self.annotation, self._shown_axes, **properties)
            self.labels.editable = True  # napari turns this off for a pyramid.
        self._add_quietly(self.labels)

    def select_a_class(self, classes: Sequence[int]) -> None:
        """Put one of the classes on the brush, or the first correction would make a new one."""
        labels = self.labels
        if labels is not None and classes and labels.selected_label not in classes:
            labels.make_room_for(classes[0])
            labels.selected_label = classes[0]

    def expect(self, result: Segmented) -> None:
        """Get ready for a prediction. A scene is not drawn again for each of its blocks."""
        self._is_writing = not result.prediction.region.is_whole_plane

    def show_extra(self, role: str, kind: type[Layer], data: object, **style: object) -> Layer:
        """Make or update the layer that has this role."""
        layer = self._extras.get(role)
        if layer is not None and layer in self._viewer.layers:
            layer.data = data
            return layer
        layer = kind(data, name=f"{self.images[0].name} {role}", **style, **self._properties())
        self._extras[role] = layer
        self._add_quietly(layer)
        return layer

    def put_under_labels(self, layer: Layer) -> None:
        """Move one of its layers to just below the result, if it lies above."""
        layers = self._viewer.layers
        if self.labels is not None and layers.index(layer) > layers.index(self.labels):
            layers.move(layers.index(layer), layers.index(self.labels))

    def drop_extras(self, *roles: str) -> None:
        """Remove the layers that have these roles or, by default, any."""
        for role in roles or list(self._extras):
            layer = self._extras.pop(role, None)
            if layer is not None and layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def show_points(self, result: Segmented) -> None:
        """Add a plane's matched points: red for those that prompted SAM, and else white."""
        region = result.prediction.region
        self._points[region.position] = {
            kind: self._in_data(region, points) for kind, points in result.points.items()
        }
        groups = [group for plane in self._points.values() for group in plane.items()]
        kinds = [kind for kind, points in groups for _ in points]
        if not kinds:
            return
        points = np.vstack([points for _, points in groups])
        layer = self.show_extra("points", Points, points, border_width=0)
        is_prompt = np.array(kinds) == "kept"
        layer.features = {"kind": kinds}
        layer.face_color = np.where(is_prompt[:, None], _RED, _WHITE)
        layer.size = max(region.shape) * np.where(is_prompt, _PROMPT_SIZE, _MATCH_SIZE)

    def take_over(self, other: "AnnotationView") -> None:
        """Reuse a closed view's labels layer, as napari takes half a second to remove one."""
        assert isinstance(other.labels, canvas_layer.Labels)
        other.drop_extras()
        self.labels = other.labels
        self.labels.attach(self.annotation)
        properties = self._properties()
        if properties["visible"] == self.labels.visible:
            del properties["visible"]  # Setting it would put the user's tool away.
        for name, value in properties.items():
            setattr(self.labels, name, value)
        self.labels.name = f"{self.images[0].name} segmented"

    def close(self) -> None:
        """Take in the last edits, and stop following the annotation. The layers stay."""
        if self.labels is not None:
            self.labels.detach()
        self.annotation.changed.disconnect(self._on_changed)
        self.annotation.painted.disconnect(self._on_painted)
        self._redraw.stop()

    def _shown_axes(self) -> tuple[int, int]:
        return shown_axes(self.images[0], self._viewer)

    def _locate(self, point: Sequence[float]) -> tuple[tuple[int, ...], tuple[int, int]]:
        """Return the plane's position, and the (row, column), nearest to a point of the world."""
        image = self.annotation.image
        in_data = np.rint(self.images[0].world_to_data(point)).astype(int)
        steps = in_data.clip(0, np.array(image.shape) - 1).tolist()
        rows, columns = image.plane_axes
        position = tuple(step for axis, step in enumerate(steps) if axis not in image.plane_axes)
        return position, (steps[rows], steps[columns])

    def _in_data(self, region: Region, points: Array) -> Array:
        """Give (row, column) points on a region's plane a coordinate on every axis."""
        in_plane = iter(points.T)
        coordinates = [
            next(in_plane) if isinstance(part, slice) else np.full(len(points), part)
            for part in region.index
        ]
        return np.stack(coordinates, axis=1)

    def _on_changed(self, region: Region) -> None:
        is_predicted_block = self._is_writing
        self._is_writing = False
        if self.labels is None:
            return
        is_rolled = self._shown_axes() != self.annotation.image.plane_axes
        is_3d = self._viewer.dims.ndisplay == 3
        # Drawing a plane that is out of view would take time from the worker.
        if is_rolled or is_3d or region.position == self.region.position:
            if not is_predicted_block:
                self._redraw.start(0)
            elif not self._redraw.isActive():
                self._redraw.start(_MILLISECONDS_BETWEEN_BLOCKS)

    def _on_painted(self, region: Region) -> None:
        """Review the block that the user is working in."""
        box = region.box
        self._focus = ((box.top + box.bottom) // 2, (box.left + box.right) // 2)

    def _refresh(self) -> None:
        for layer in (self.labels, self._extras.get(UNCERTAINTY)):
            if layer is not None and layer in self._viewer.layers:
                # A pyramid's thumbnail would read every block.
                layer.refresh(extent=False, thumbnail=not layer.multiscale)

    def _properties(self) -> dict[str, object]:
        image = self.images[0]
        source = source_of(image)
        metadata = {
            RESULT_MARK: True,
            SOURCE: source and str(source),
            FILE: image.metadata.get(FILE),
            IS_AS_STORED: is_as_stored(image),
            CLASS_NAMES: self.annotation.class_names,
        }
        is_visible = any(layer.visible for layer in self.images)
        return {"visible": is_visible, "metadata": metadata, **placement_of(image)}

    def _add_quietly(self, layer: Layer) -> None:
        """Add a layer under the next image up, to show only over its own. The selection stays."""
        layers = self._viewer.layers
        selected = list(layers.selection)
        own = layers.index(self.images[0])
        positions = [layers.index(image) for image in image_layers(self._viewer)]
        above = [position for position in positions if position > own]
        layers.insert(min(above, default=len(layers)), layer)
        layers.selection.clear()
        layers.selection.update(selected)


def _colormap(
    references: Sequence[Layer], classes: Sequence[int]
) -> CyclicLabelColormap | DirectLabelColormap | None:
    """Copy the first reference's colours. A class that they leave out takes the last one's."""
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
