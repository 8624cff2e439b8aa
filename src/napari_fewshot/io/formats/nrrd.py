"""NRRD, and Slicer's segmentations in it. Its axes are reversed, as NIfTI's are."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from napari_fewshot.core.arrays import Array, LazyArray
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.geometry import Matrix, SegmentationGeometry, VolumeGeometry, as_matrix
from napari_fewshot.core.image import Axis, AxisName, Image
from napari_fewshot.core.labels import label_dtype
from napari_fewshot.core.limits import check_plane_size
from napari_fewshot.io.formats import ReadOptions
from napari_fewshot.io.formats.volumes import (
    LPS_TO_RAS,
    affine_from_spacing,
    affine_of,
    spatial_axis_count,
    with_place,
    with_widest_planes,
)
from napari_fewshot.io.units import axis_with_spacing
from napari_fewshot.io.writing import SOFTWARE

_SPATIAL_NAMES: tuple[AxisName, ...] = ("x", "y", "z", "q", "q")
_SPATIAL_KINDS = ("domain", "space", "none", "???")
_TO_RAS = {
    "ras": np.eye(4),
    "las": np.diag([-1.0, 1, 1, 1]),
    "lps": LPS_TO_RAS,
}


def read(path: Path, _options: ReadOptions) -> Image:
    """Read a whole volume. A segmentation's layers are joined, with the later ones on top."""
    header = nrrd.read_header(str(path))
    if "data file" in header or "datafile" in header:
        raise FewshotError("its pixels are in another file. Save it as a single .nrrd.")
    steps = _steps(header)
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(steps))]
    spatial = [
        axis
        for axis, kind in enumerate(kinds)
        if kind in _SPATIAL_KINDS and np.isfinite(steps[axis]).all()
    ]
    others = [axis for axis in range(len(kinds)) if axis not in spatial][::-1]
    check_plane_size(*(int(header["sizes"][axis]) for axis in spatial[:2]))
    array = nrrd.read(str(path))[0].transpose(others + spatial[::-1])

    unit = _unit(header)
    axes = [
        axis_with_spacing(name, float(np.linalg.norm(steps[axis])), unit)
        for name, axis in zip(_SPATIAL_NAMES, spatial, strict=False)
    ]
    axes = with_widest_planes(axes[::-1], array.shape[len(others) :])
    geometry = VolumeGeometry(affine=_affine(header, steps[spatial]))
    if "Segment0_ID" in header:
        array, names = _joined_layers(array if others else array[None], header)
        geometry = SegmentationGeometry(affine=geometry.affine, class_names=names)
        return with_place(Image((array,), tuple(axes)), geometry)
    leading = [_other_axis(header, axis, kinds[axis]) for axis in others]
    is_rgb = Axis("c") in leading and array.shape[leading.index(Axis("c"))] == 3
    return with_place(Image((array,), (*leading, *axes), is_rgb), geometry)


def mask_suffix(_image: Image, _path: Path) -> str:
    """Return the suffix of a volume's mask."""
    return ".nrrd"


def write(path: Path, labels: LazyArray, image: Image | None) -> None:
    """Write labels in a volume's place, or else with any image's spacing."""
    array = np.asarray(labels[:]).T
    count = spatial_axis_count(image) if image else min(array.ndim, 3)
    others = list(image.label_axes[::-1][count:]) if image else [Axis("q")] * (array.ndim - count)
    kinds = ["domain"] * count + ["time" if axis.name == "t" else "list" for axis in others]
    header: dict[str, object] = {"content": SOFTWARE, "kinds": kinds}
    spacings = [np.nan] * count + [axis.spacing or np.nan for axis in others]
    units = [""] * count + ["s" if axis.name == "t" and axis.spacing else "" for axis in others]
    affine = affine_of(image)
    if affine is not None:
        in_lps = LPS_TO_RAS @ affine
        no_direction = np.full((len(others), 3), np.nan)
        header["space"] = "left-posterior-superior"
        header["space directions"] = np.vstack([in_lps[:3, :count].T, no_direction])
        header["space origin"] = in_lps[:3, 3]
    elif image and image.pixel_size:
        spacings[:count] = affine_from_spacing(image).diagonal()[:count]
        units[:count] = ["mm"] * count
    if any(units):
        header |= {"spacings": spacings, "units": units}
    nrrd.write(str(path), array, header, compression_level=6)


def _other_axis(header: Mapping[str, Any], axis: int, kind: str) -> Axis:
    """Name an axis that does not lie in space. Slicer saves a sequence as a list."""
    if kind not in ("time", "list"):
        return Axis("c")
    if "spacings" in header and "units" in header:
        return axis_with_spacing("t", header["spacings"][axis], header["units"][axis])
    return Axis("t")


def _steps(header: Mapping[str, Any]) -> Array:
    """Return each axis's step as a vector, which is NaN if the axis does not lie in space."""
    if "space directions" in header:
        return np.asarray(header["space directions"], float)
    spacings = header.get("spacings", np.zeros(header["dimension"]))
    return np.asarray(np.nan_to_num(spacings))[:, None]


def _unit(header: Mapping[str, Any]) -> str | None:
    """Slicer and ITK name no unit, and mean millimetres."""
    if "space" in header:
        return str(header.get("space units", ["mm"])[0] or "mm")
    return str(header.get("units", [""])[0]) or None


def _affine(header: Mapping[str, Any], steps: Array) -> Matrix | None:
    space = header.get("space", "").lower()
    initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
    if initials not in _TO_RAS or steps.shape not in ((2, 3), (3, 3)):
        return None
    if len(steps) == 2:
        normal = np.cross(*steps)
        steps = np.vstack([steps, normal / np.linalg.norm(normal)])
    affine = np.eye(4)
    affine[:3, :3] = steps.T
    affine[:3, 3] = header.get("space origin", 0)
    return as_matrix(_TO_RAS[initials] @ affine)


def _joined_layers(layers: Array, header: Mapping[str, Any]) -> tuple[Array, dict[int, str]]:
    """Give each segment a label of its own, as each layer counts from 1."""
    segments = []
    for number in itertools.count():
        if f"Segment{number}_ID" not in header:
            break
        # Before Slicer 4.11, each segment had a layer to itself.
        layer = int(header.get(f"Segment{number}_Layer", min(number, len(layers) - 1)))
        value = int(header.get(f"Segment{number}_LabelValue", 1))
        segments.append((layer, value, str(header.get(f"Segment{number}_Name", ""))))
    highest = max(value for _, value, _ in segments)
    labels = np.zeros(layers.shape[1:], label_dtype([highest + len(segments)]))
    names: dict[int, str] = {}
    for layer, value, name in sorted(segments):
        label = max(highest, *names) + 1 if value in names else value
        labels[layers[layer] == value] = label
        names[label] = name
    return labels, names
