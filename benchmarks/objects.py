"""Score the objects in 3D and in time, and time them on a long stack.

DATA_FOLDER holds `stacks/`. The masks of the embryos are predicted from three labelled planes,
and kept in CACHE_FOLDER if one is given.

python benchmarks/objects.py DATA_FOLDER [CACHE_FOLDER]
"""

import json
import sys
import time
import tracemalloc
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
from skimage.metrics import contingency_table

from napari_fewshot import fit, measure
from napari_fewshot.io.arguments import as_pair
from napari_fewshot.io.reading import open_image
from napari_fewshot.objects.frames import LabelledPlane
from napari_fewshot.objects.measurements import Measurements

EMBRYO_SPACING = (1.75e-6, 0.8e-6, 0.8e-6)
LABELLED_PLANES = 3
MIN_IOU = 0.5
ORGAN_SETS = ("ct_liver", "mr_abdomen", "mr_cardiac", "mr_hippocampus", "mr_tumour")


def planes_to_label(truth):
    """Spread the labelled planes evenly over those that hold the structure."""
    present = np.flatnonzero(truth.any((1, 2)))
    shares = (np.arange(LABELLED_PLANES) + 0.5) / LABELLED_PLANES
    return present[(shares * len(present)).astype(int)].tolist()


def numbered(mask, references=(), pixel_size=None, stack_axes=None):
    """Return the number of each voxel's object."""
    mask = mask.astype(np.uint8)
    image = as_pair(mask, mask, None, pixel_size, stack_axes).image
    planes = [
        LabelledPlane(plane, partial(mask.__getitem__, plane.index), {}, number in references)
        for number, plane in enumerate(image.planes())
    ]
    numbering = Measurements(image, planes, "objects-3d", {}, with_numbering=True).numbering
    return np.stack([numbering.plane(plane.position) for plane in image.planes()])


def matches(truth, found):
    """Count the objects that match, those that were found, and the true ones."""
    overlaps = contingency_table(truth.astype(int), found.astype(int)).toarray()
    true_sizes = overlaps.sum(1, keepdims=True)
    found_sizes = overlaps.sum(0)
    ious = overlaps / np.maximum(true_sizes + found_sizes - overlaps, 1)
    counts = ious[1:, 1:] > MIN_IOU, found_sizes[1:], true_sizes[1:]
    return np.array([np.count_nonzero(each) for each in counts])


def describe(counts):
    """Put the result of `matches` into words."""
    matched, found, true = counts
    return f"F1 {2 * matched / (found + true):.2f}, {found} of {true}"


def predicted(stack, truth, references, cache_file):
    """Segment a stack from its reference planes."""
    if cache_file and cache_file.exists():
        return np.load(cache_file)
    labels = np.zeros(truth.shape, np.uint8)
    labels[references] = truth[references] > 0
    mask = np.asarray(fit([(stack, labels)]).predict(stack))
    if cache_file:
        np.save(cache_file, mask)
    return mask


def score_embryos(folder, cache):
    """Print each embryo's F1 and count: with references, without, and from the true mask."""
    for file in sorted(folder.glob("*.instances.tif")):
        case = file.name.split(".")[0]
        truth = tifffile.imread(file)
        stack = tifffile.imread(folder / f"{case}.image.tif")
        references = planes_to_label(truth)
        mask = predicted(stack, truth, references, cache and cache / f"{case}.npy")
        ways = {
            "predicted": (mask, references),
            "no references": (mask, ()),
            "true mask": (truth > 0, references),
        }
        scores = (
            f"{name}: {describe(matches(truth, numbered(*way, EMBRYO_SPACING)))}"
            for name, way in ways.items()
        )
        print(case, *scores, sep=" | ")


def count_organs(folder):
    """Print the number of objects in each true organ or tumour: with references, and without."""
    structures = {tuple(task["labels"]) for task in json.loads((folder / "tasks.json").read_text())}
    counts = []
    for file in sorted(folder.glob("*.labels.*")):
        image = open_image(file, as_labels=True)
        spacing = [axis.spacing for axis in image.label_axes]
        labels = np.stack([plane.read()[..., 0] for plane in image.planes()])
        for structure in sorted(structures):
            mask = np.isin(labels, structure)
            pixel_size = spacing if all(spacing) else None
            ways = (planes_to_label(mask), ())
            counts.append([int(numbered(mask, way, pixel_size).max()) for way in ways])
    print(folder.name, *zip(*counts, strict=True))


def follow_bacteria(folder):
    """Print how well the cells are found, and how many of them keep their number."""
    truth = tifffile.imread(folder / "trpl.instances.tif")
    found = numbered(truth > 0, stack_axes="t")
    present = [set(np.unique(frame[frame > 0])) for frame in found]
    kept = sum(len(before & after) for before, after in pairwise(present))
    counts = sum(map(matches, truth, found))
    print(f"bacteria | {describe(counts)} | {kept} of {sum(map(len, present[:-1]))} go on")


def time_long_stacks(folder):
    """Print the time and the memory for an embryo that is repeated to many planes."""
    embryo = (tifffile.imread(folder / "emb05_t401.instances.tif") > 0).astype(np.uint8)
    for planes in (500, 2000):
        mask = embryo[np.arange(planes) % len(embryo)]
        run = partial(measure, mask, mask, by="objects-3d", pixel_size=EMBRYO_SPACING)
        start = time.perf_counter()
        rows = run()
        seconds = time.perf_counter() - start
        tracemalloc.start()
        run()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{planes} planes | {len(rows)} objects | {seconds:.1f} s | {megabytes:.0f} MB")


if __name__ == "__main__":
    stacks = Path(sys.argv[1]) / "stacks"
    score_embryos(stacks / "fluo_embryo", Path(sys.argv[2]) if sys.argv[2:] else None)
    for name in ORGAN_SETS:
        count_organs(stacks / name)
    follow_bacteria(stacks / "bacteria")
    time_long_stacks(stacks / "fluo_embryo")
