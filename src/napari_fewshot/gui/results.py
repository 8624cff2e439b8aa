"""The layers that a run makes for one image. Main thread only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_fewshot.gui.layers import RESULT_MARK, placement_of, shape_of
from napari_fewshot.images.axes import Index
from napari_fewshot.images.labels import label_dtype
from napari_fewshot.segmenter import PlaneResult

_RED, _WHITE = (1.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)


class ResultLayers:
    """Each layer appears with its first plane. Once the user deletes one, it stays deleted."""

    def __init__(self, viewer: Any, image: Any, references: Sequence[Any], *, with_points: bool) -> None:
        self._viewer, self._image, self._references = viewer, image, references
        self._shape = shape_of(image)
        self._with_points = with_points
        self._labels: Any = None
        self._points: Any = None

    @property
    def is_wanted(self) -> bool:
        return all(layer is None or layer in self._viewer.layers for layer in (self._image, self._labels))

    def show(self, result: PlaneResult, classes: Sequence[int]) -> None:
        if not self.is_wanted:
            return
        if self._labels is None:
            self._labels = self._add_labels(classes)
        if self._labels.data.shape == self._shape:
            plane = self._labels.data[result.index]
            # What the user painted here while waiting stays.
            np.copyto(plane, result.labels, where=plane == 0, casting="unsafe")
            if self._is_in_view(result.index):
                self._labels.refresh(extent=False)
        if self._with_points and result.points:
            self._show_points(result)

    def _is_in_view(self, index: Index) -> bool:
        """Redrawing for the other planes would take time from the worker."""
        dims = self._viewer.dims
        shown = {axis - (dims.ndim - len(index)) for axis in dims.displayed}
        point = self._labels.world_to_data(dims.point)
        return all(isinstance(at, slice) or axis in shown or abs(at - point[axis]) < 1 for axis, at in enumerate(index))

    def _add_labels(self, classes: Sequence[int]) -> Any:
        data = np.zeros(self._shape, label_dtype(classes))
        return self._add_quietly(
            self._viewer.add_labels,
            data,
            name=f"{self._image.name} segmented",
            colormap=_colormap(self._references, classes),
            metadata={RESULT_MARK: True},
        )

    def _show_points(self, result: PlaneResult) -> None:
        kinds = [kind for kind, points in result.points.items() for _ in points]
        if not kinds:
            return
        in_plane = iter(np.vstack(list(result.points.values())).T)
        columns = [next(in_plane) if isinstance(at, slice) else np.full(len(kinds), at) for at in result.index]
        if self._points is None:
            self._points = self._add_quietly(
                self._viewer.add_points,
                np.empty((0, len(self._shape))),
                name=f"{self._image.name} points",
                features={"kind": np.empty(0, object)},
                border_width=0,
            )
        if self._points in self._viewer.layers:
            kinds = [*self._points.features["kind"], *kinds]
            is_kept = np.array(kinds) == "kept"
            self._points.data = np.vstack([self._points.data, np.stack(columns, axis=1)])
            self._points.features = {"kind": kinds}
            self._points.face_color = np.where(is_kept[:, None], _RED, _WHITE)
            self._points.size = max(result.labels.shape) * np.where(is_kept, 0.025, 0.012)

    def _add_quietly(self, add: Any, data: Any, **properties: Any) -> Any:
        """Add a layer under the next image up, so that it shows only over its own, and keep the selection."""
        layers = self._viewer.layers
        selected = list(layers.selection)
        layer = add(data, visible=self._image.visible, **properties, **placement_of(self._image))
        above = range(layers.index(self._image) + 1, len(layers))
        position = next((each for each in above if isinstance(layers[each], Image)), len(layers))
        layers.move(len(layers) - 1, position)
        layers.selection.clear()
        layers.selection.update(selected)
        return layer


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
