"""The labels of one image or stack, as predictions come and hands correct them. Change it from one thread only."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from napari_fewshot.annotation.history import History, Step
from napari_fewshot.annotation.record import Packed, Prediction, Record, edits_of
from napari_fewshot.images.axes import Index, Planes


class Sheet:
    """`canvas` is the array that the user paints on. Whatever differs from its record there is a hand edit."""

    changed = Signal(object)
    """The `Place` whose record changed."""
    stroke_ended = Signal()
    run_undone = Signal(object)

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        read: Callable[[], Planes],
        plane_axes: tuple[int, int] = (-2, -1),
    ) -> None:
        self.name, self.shape, self.read = name, shape, read
        self.canvas: NDArray[Any] | None = None
        self.is_wanted = True
        """False once its layer is deleted, so that a run skips it."""
        self._stroke: Step
        self._start(plane_axes)

    def __len__(self) -> int:
        return len(self.records)

    def places(self) -> Iterator["Place"]:
        return (Place(self, plane) for plane in range(len(self)))

    def index(self, plane: int) -> Index:
        position = np.unravel_index(plane, self._stack_shape)
        return tuple(
            slice(None) if axis in self.plane_axes else int(at) for axis, at in enumerate(position)
        )

    def planes_in(self, region: Iterable[Any]) -> list[int]:
        """The planes that an index of the canvas touches: for each axis, a number, a slice or an array."""
        spans = [
            [0] if axis in self.plane_axes else np.unique(np.arange(size)[at])
            for axis, (size, at) in enumerate(zip(self.shape, region, strict=True))
        ]
        return [
            int(np.ravel_multi_index(position, self._stack_shape)) for position in product(*spans)
        ]

    def open_canvas(self) -> NDArray[Any]:
        self.canvas = np.zeros(self.shape, np.uint8)
        for plane, record in enumerate(self.records):
            if record.prediction or record.edits:
                self._draw(plane)
        return self.canvas

    def close_canvas(self) -> None:
        self.end_stroke(range(len(self)))
        self.canvas, self.history = None, History()

    def touch(self, plane: int, where: tuple[NDArray[Any], ...]) -> None:
        """Count pixels as set by hand even if they were right already, so that no rerun makes holes in a stroke."""
        if plane not in self._touched:
            self._touched[plane] = np.zeros(self.plane_shape, bool)
        self._touched[plane][where] = True

    def end_stroke(self, planes: Iterable[int] = ()) -> None:
        """Make one undo step of all that was painted since the last."""
        for plane in {*planes, *self._touched}:
            self.notice_edits(plane)
        if self._stroke.replaced:
            self.history.add(self._stroke)
            self._stroke = Step("edits")
            self.stroke_ended.emit()

    def paint(self, plane: int, where: NDArray[np.bool_], value: int) -> None:
        """A hand edit that does not come from napari's tools."""
        self.notice_edits(plane)
        record = self.records[plane]
        labels = np.where(
            where, np.min_scalar_type(value).type(value), record.labels(self.plane_shape)
        )
        self._set_edits(plane, labels, where)
        self._draw(plane)
        self.changed.emit(Place(self, plane))
        self.end_stroke()

    def write(self, plane: int, prediction: Prediction, run: object) -> None:
        """Put a prediction under the hand edits. An accepted plane stays as it is."""
        if self.records[plane].accepted_at or any(step.run is run for step in self.history.undone):
            return
        self.notice_edits(plane)
        if self.canvas is not None:
            self.history.step_of(run).keep(plane, self.records[plane].prediction)
            self.history.trim()
        self._update(plane, prediction=prediction)

    def accept(self, plane: int, accepted: bool = True) -> None:
        self.end_stroke([plane])
        self._update(plane, accepted_at=time.time_ns() if accepted else 0)

    def undo(self) -> None:
        self.end_stroke()
        if self.history.done:
            self._swap(step := self.history.done.pop())
            self.history.undone.append(step)
            if step.run is not None:
                self.run_undone.emit(step.run)

    def redo(self) -> None:
        if self.history.undone:
            self._swap(step := self.history.undone.pop())
            self.history.done.append(step)

    def turn(self, plane_axes: tuple[int, int]) -> None:
        """Cut the planes along other axes. What was accepted becomes hand edits, and so stays."""
        if tuple(axis % len(self.shape) for axis in plane_axes) == self.plane_axes:
            return
        if self.canvas is None:
            self._start(plane_axes)
            return
        self.end_stroke(range(len(self)))
        by_hand = np.zeros(self.shape, bool)
        for plane, record in enumerate(self.records):
            if record.accepted_at or record.edits:
                by_hand[self.index(plane)] = (
                    record.edits.unpack() > 0 if record.edits and not record.accepted_at else 1
                )
        self._start(plane_axes)
        for plane in range(len(self)):
            labels = self.canvas[self.index(plane)]
            self.records[plane] = Record(
                Prediction(Packed.of(labels)), edits_of(labels, by_hand[self.index(plane)])
            )

    def _start(self, plane_axes: tuple[int, int]) -> None:
        self.plane_axes = (plane_axes[0] % len(self.shape), plane_axes[1] % len(self.shape))
        self.plane_shape = tuple(self.shape[axis] for axis in self.plane_axes)
        self._stack_shape = tuple(
            1 if axis in self.plane_axes else size for axis, size in enumerate(self.shape)
        )
        self.records = [Record()] * math.prod(self._stack_shape)
        self.history, self._stroke = History(), Step("edits")
        self._touched: dict[int, NDArray[np.bool_]] = {}

    def notice_edits(self, plane: int) -> None:
        if self.canvas is not None:
            labels = self.canvas[self.index(plane)]
            by_hand = (labels != self.records[plane].labels(self.plane_shape)) | self._touched.pop(
                plane, False
            )
            if by_hand.any():
                self._set_edits(plane, labels, by_hand)
                self.changed.emit(Place(self, plane))

    def _set_edits(self, plane: int, labels: NDArray[Any], by_hand: NDArray[np.bool_]) -> None:
        record = self.records[plane]
        self._stroke.keep(plane, record.edits)
        edits = edits_of(labels, by_hand | (record.edits.unpack() > 0) if record.edits else by_hand)
        self.records[plane] = replace(record, edits=edits, edited_at=time.time_ns())

    def _swap(self, step: Step) -> None:
        for plane, value in step.replaced.items():
            if step.part == "edits" or not self.records[plane].accepted_at:
                self.notice_edits(plane)
                step.replaced[plane] = getattr(self.records[plane], step.part)
                self._update(plane, **{step.part: value})

    def _update(self, plane: int, **changes: Any) -> None:
        self.records[plane] = replace(self.records[plane], **changes)
        self._draw(plane)
        self.changed.emit(Place(self, plane))

    def _draw(self, plane: int) -> None:
        if self.canvas is not None:
            labels = self.records[plane].labels(self.plane_shape)
            if labels.max() > np.iinfo(self.canvas.dtype).max:
                self.canvas = self.canvas.astype(labels.dtype)
            self.canvas[self.index(plane)] = labels


class Place(NamedTuple):
    sheet: Sheet
    plane: int

    @property
    def record(self) -> Record:
        return self.sheet.records[self.plane]

    @property
    def region(self) -> Index:
        return self.sheet.index(self.plane)

    @property
    def title(self) -> str:
        position = ", ".join(str(at) for at in self.region if not isinstance(at, slice))
        return f"{self.sheet.name} [{position}]" if len(self.sheet) > 1 else self.sheet.name

    def labels(self) -> NDArray[Any]:
        return self.record.labels(self.sheet.plane_shape)
