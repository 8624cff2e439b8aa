"""Measure an annotation as it is now, for the window's tables."""

from collections.abc import Callable

import numpy as np

from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.objects.measurements import Grouping, LabelledPlane, Measurements, Row
from napari_fewshot.store.annotation import Annotation


def prepare_measuring(
    annotation: Annotation,
    by: Grouping,
    pixel_area: tuple[float, str] | None = None,
    *,
    with_numbers: bool = False,
) -> Callable[[], Measurements]:
    """Take a snapshot, and return the work of measuring it, for a worker thread."""
    labels = annotation.snapshot()
    name = annotation.name
    class_names = dict(annotation.class_names)

    def measure() -> Measurements:
        image = labels.image
        check_plane_size(*image.plane_shape)
        states = {plane: labels.state(plane) for plane in image.planes()}

        def columns(number: int, state: str) -> Row:
            return {"image": name, "plane": number, "state": state}

        planes = (
            LabelledPlane(plane, labels.labels(plane), columns(number, state))
            for number, (plane, state) in enumerate(states.items())
            if state != "new"
        )
        numbered = np.zeros(image.shape, np.uint32) if with_numbers else None
        return Measurements(image, planes, by, class_names, pixel_area, numbered)

    return measure
