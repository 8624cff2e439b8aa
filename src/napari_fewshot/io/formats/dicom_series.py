"""A DICOM series: a file for each slice, which together make one volume."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom

from napari_fewshot.core.arrays import concatenate
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Axis, Image, Source
from napari_fewshot.core.progress import raise_if_cancelled
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.formats.dicom import assemble, decode
from napari_fewshot.io.formats.dicom_header import Frame, affine_of_frames, slice_distance

_SAME_PLACE_IN_MILLIMETRES = 0.01
_MAX_COSINE_DIFFERENCE = 0.01
_ORDER_IN_TIME = ("TemporalPositionIdentifier", "TriggerTime", "EchoNumbers", "InstanceNumber")


class _Slice(NamedTuple):
    """A file of one frame that knows its place."""

    file: Path
    frame: Frame


def find_sets(files: Iterable[Path]) -> list[Source]:
    """Group slices by their series, size and orientation, so that a localiser stays apart."""
    groups: dict[Hashable, list[list[_Slice]]] = {}
    for file in files:
        raise_if_cancelled()
        with suppress(Exception):  # Opening the file by itself names the fault.
            frame = Frame(pydicom.dcmread(file, stop_before_pixels=True))
            is_slice = int(frame.get("NumberOfFrames") or 1) == 1 and frame.position is not None
            series = frame.get("SeriesInstanceUID")
            if is_slice and series and frame.orientation is not None:
                key = (file.parent, series, frame.get("Rows"), frame.get("Columns"))
                _add_to_its_like(groups.setdefault(key, []), _Slice(file, frame))
    volumes = [group for alike in groups.values() for group in alike if len(group) > 1]
    in_folder = Counter(volume[0].file.parent for volume in volumes)
    uses: Counter[Path] = Counter()
    sets = []
    for volume in volumes:
        first = volume[0]
        name = first.file.parent
        if in_folder[name] > 1:
            name /= f"series {int(first.frame.get('SeriesNumber') or 0)}"
        elif name.name in ("", ".."):
            name = name.resolve()
        uses[name] += 1
        if uses[name] > 1:
            name = name.with_name(f"{name.name}-{uses[name]}")
        # In the order of their places, so that renaming the files does not change their checksum.
        members = [each.file for place in _by_place(volume) for each in place]
        copies = {each.file for each in volume}.difference(members)
        sets.append(Source(members[0], (*members, *sorted(copies)), name))
    return sets


def read_set(files: Sequence[Path]) -> Image:
    """Read a whole series, ordered by position. Repeats of each position make a time axis."""
    slices = [_Slice(file, Frame(pydicom.dcmread(file, stop_before_pixels=True))) for file in files]
    places = _by_place(slices)
    repeats = len(places[0])
    affine = affine_of_frames([place[0].frame for place in places])
    if affine is None or any(len(place) != repeats for place in places):
        raise FewshotError(
            f"its {len(files)} slices are not evenly spaced, as when some are missing or damaged. "
            "To segment them one by one, name the files in place of their folder."
        )
    planes = []
    for time in range(repeats):
        for place in places:
            raise_if_cancelled()
            with reading(place[time].file):
                planes.append(decode(pydicom.dcmread(place[time].file))[None])
    array = concatenate(planes)
    stack_axes = [Axis("z", slice_distance(affine))]
    if repeats > 1:
        array = array.reshape(repeats, len(places), *array.shape[1:])
        stack_axes.insert(0, Axis("t"))
    return assemble(files[0], array, places[0][0].frame, stack_axes, affine)


def _add_to_its_like(groups: list[list[_Slice]], new: _Slice) -> None:
    for group in groups:
        difference = np.subtract(group[0].frame.orientation, new.frame.orientation)  # type: ignore[arg-type]
        if np.abs(difference).max() < _MAX_COSINE_DIFFERENCE:
            group.append(new)
            return
    groups.append([new])


def _by_place(slices: Sequence[_Slice]) -> list[list[_Slice]]:
    """Sort slices along their normal, and those at one place by time. A copy counts once."""
    orientation = slices[0].frame.orientation
    assert orientation is not None
    normal = np.cross(*orientation)
    instances = {each.frame.get("SOPInstanceUID") or each.file: each for each in slices}
    # Some anonymisers give every slice the same identifier.
    is_reliable = len(instances) >= len(slices) / 2 and len(instances) > 1
    heights = [
        (float(normal @ np.asarray(each.frame.position)), each)
        for each in (instances.values() if is_reliable else slices)
    ]
    places: list[list[_Slice]] = []
    last = -np.inf
    for height, each in sorted(heights, key=lambda pair: pair[0]):
        if height - last > _SAME_PLACE_IN_MILLIMETRES:
            places.append([])
        places[-1].append(each)
        last = height
    return [sorted(place, key=_time) for place in places]


def _time(each: _Slice) -> list[float]:
    values = (each.frame.numbers(name, 1) for name in _ORDER_IN_TIME)
    return [0 if value is None else float(value[0]) for value in values]
