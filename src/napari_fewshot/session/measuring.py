"""Measure an annotation as it is now, for the window's tables."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from napari_fewshot.core.arrays import Shape
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.objects.frames import LabelledPlane, Row
from napari_fewshot.objects.layout import Layout
from napari_fewshot.objects.measurements import BY_OBJECT, Grouping, Measurements
from napari_fewshot.objects.numbering import Numbering
from napari_fewshot.store.annotation import Annotation

_REFERENCE_STATES = ("reference", "accepted")

_Kind = tuple[Grouping, Shape, tuple[int, int]]
"""A grouping, and the image's shape and plane axes. Numbers only carry over within one kind."""

_numberings: WeakKeyDictionary[Annotation, dict[_Kind, Numbering]] = WeakKeyDictionary()
"""How each annotation's objects were last numbered, for as long as it lives."""


def prepare_measuring(
    annotation: Annotation, by: Grouping, layout: Layout | None = None, *, keep_specks: bool = False
) -> Callable[[], Measurements]:
    """Take a snapshot, and return the work of measuring it, for a worker thread.

    Objects that were there at the annotation's last measuring keep their numbers.
    """
    labels = annotation.snapshot()
    name = annotation.name
    class_names = dict(annotation.class_names)
    numberings = _numberings.setdefault(annotation, {})

    def measure() -> Measurements:
        image = labels.image
        check_plane_size(*image.plane_shape)
        planes = []
        for number, plane in enumerate(image.planes()):
            state = labels.state(plane)
            if state != "new":
                read = partial(labels.labels, plane)
                columns: Row = {"image": name, "plane": number, "state": state}
                planes.append(LabelledPlane(plane, read, columns, state in _REFERENCE_STATES))
        measured = Measurements(
            image,
            planes,
            by,
            class_names,
            layout,
            keep_specks=keep_specks,
            with_numbering=by in BY_OBJECT,
        )
        if measured.numbering:
            kind = (by, image.shape, image.plane_axes)
            if kind in numberings:
                measured.keep_numbers_of(numberings[kind])
            numberings[kind] = measured.numbering
        return measured

    return measure
