"""Time and score large inputs, with default settings.

python benchmarks/large.py scene --size 20000      # a GeoTIFF of this side: time and peak memory
python benchmarks/large.py stack --size 2000       # a TIFF of this many planes
python benchmarks/large.py volume --size 2000      # a vessel, followed through this many planes
python benchmarks/large.py mosaic --data DATASET   # 16 images joined into one, against one by one
python benchmarks/large.py enlarged --data DATASET # the targets enlarged 8x, against the originals
python benchmarks/large.py tiled --data DATASET    # enlarged 2x to 8x: how many are tiled
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import PIL.Image
import rasterio
import tifffile

from napari_fewshot import fit
from napari_fewshot.core.image import Image
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.scores import EpisodeResult, summarise
from napari_fewshot.sample.drawn import field_layers, lesion_layers

MOSAIC_SIDE = 4
ENLARGEMENT = 8
VOLUME_SIDE = 256


def write_scene(path, side):
    """Write a GeoTIFF of the drawn fields. Return a reference of 640 px and its labels."""
    (tiles, _, _), (labels, _, _) = field_layers()
    tile_side = tiles.shape[1]
    size = {"height": side, "width": side, "count": 3, "dtype": "uint8"}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10, -10)}
    with rasterio.open(path, "w", driver="GTiff", tiled=True, **size, **place) as file:
        for top in range(0, side, tile_side):
            chosen = np.random.default_rng(top).integers(len(tiles), size=side // tile_side + 1)
            strip = np.hstack(tiles[chosen])[: side - top, :side]
            strip = np.roll(strip, top // tile_side, axis=1)  # So that no two tiles are alike.
            file.write(np.moveaxis(strip, -1, 0), window=((top, top + len(strip)), (0, side)))
    return np.tile(tiles[0], (2, 2, 1)), np.tile(labels[0], (2, 2))


def write_stack(path, count):
    """Write a TIFF of the drawn lesions, no two alike. Return a reference and its labels."""
    (planes, _, _), (labels, _, _) = lesion_layers()
    pages = (
        np.roll(planes[number % len(planes)], number // len(planes), axis=0)
        for number in range(count)
    )
    shape = (count, *planes.shape[1:])
    tifffile.imwrite(path, pages, shape=shape, dtype=planes.dtype, photometric="rgb")
    return planes[0], labels[0]


def write_volume(folder, count):
    """Write a volume with a vessel that winds through it all, and labels for its middle plane."""
    rows, columns = np.indices((VOLUME_SIDE, VOLUME_SIDE)) / VOLUME_SIDE - 0.5
    random = np.random.default_rng(0)

    def vessel(number):
        angle = number / 50
        return np.hypot(rows - 0.2 * np.sin(angle), columns - 0.2 * np.cos(angle)) < 0.12

    planes = (random.normal(60 + 80 * vessel(it), 8).astype(np.uint8) for it in range(count))
    masks = ((vessel(it) & (it == count // 2)).astype(np.uint8) for it in range(count))
    layout = {"shape": (count, *rows.shape), "dtype": np.uint8}
    tifffile.imwrite(Path(folder, "large.tif"), planes, **layout)
    tifffile.imwrite(Path(folder, "mask.tif"), masks, **layout)


def time_command(options):
    """Print the command's time and peak memory on a scene, a stack or a volume."""
    with tempfile.TemporaryDirectory() as folder:
        if options.case == "volume":
            write_volume(folder, options.size)
            pair = "large.tif mask.tif"
        else:
            write = write_scene if options.case == "scene" else write_stack
            reference, labels = write(Path(folder, "large.tif"), options.size)
            PIL.Image.fromarray(reference).save(Path(folder, "a.png"))
            PIL.Image.fromarray(labels).save(Path(folder, "b.png"))
            pair = "a.png b.png"
        arguments = f"-m napari_fewshot segment large.tif -r {pair} -o out --device cpu"
        start = perf_counter()
        process = subprocess.Popen([sys.executable, *arguments.split()], cwd=folder)
        _, _, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - start
        print(f"{options.case} {options.size}: {seconds:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB")


def segment_as_mosaic(segmenter, arrays):
    """Segment images joined into one. Return each one's labels, and the image that was seen."""
    cells = [arrays[number % len(arrays)] for number in range(MOSAIC_SIDE**2)]
    rows = [np.hstack(row) for row in np.split(np.stack(cells), MOSAIC_SIDE)]
    mosaic = np.vstack(rows)
    image = Image.from_array(mosaic, -1 if mosaic.ndim == 3 else None)
    found = []
    for row in np.vsplit(segmenter.predict(image), MOSAIC_SIDE):
        found += np.hsplit(row, MOSAIC_SIDE)
    return found, [image]


def segment_enlarged(segmenter, arrays):
    """Segment enlarged images. Return each one's labels, and the images that were seen."""
    images = [enlarged(array, ENLARGEMENT) for array in arrays]
    return [segmenter.predict(image) for image in images], images


def enlarged(array, factor):
    picture = PIL.Image.fromarray(array).convert("RGB")
    return Image.from_array(np.array(picture.resize(np.multiply(picture.size, factor))), -1)


def count_tiled(options):
    """Print how many targets, enlarged 2 to 8 times, are tiled from any single reference."""
    dataset = Dataset(options.data)
    entries = dataset.fixed_classes
    pairs = [dataset.read(key, entry.label) for entry in entries for key in entry.references]
    segmenters = [fit([pair]) for pair in pairs]
    tiled = []
    for entry in entries:
        for key in entry.queries:
            for factor in range(2, ENLARGEMENT + 1):
                image = enlarged(dataset.read(key, entry.label)[0].array, factor)
                tiled += [bool(each.pipeline().tile_shape(image)) for each in segmenters]
    print(options.data.name, f"{sum(tiled)} of {len(tiled)} tiled")


def score(found, truths):
    """Count the pixels of one class's queries. A mosaic's repeated images are left out."""
    result = EpisodeResult()
    for labels, truth in zip(found, truths, strict=False):
        result.add_query(labels > 0, truth)
    return result


def compare_scores(options):
    """Print a data set's mIoU with its images as they are, and as large ones."""
    dataset = Dataset(options.data)
    segment_large = segment_as_mosaic if options.case == "mosaic" else segment_enlarged
    results = {"one by one": [], options.case: []}
    tile_shapes = []
    for entry in dataset.fixed_classes:
        references = [dataset.read(key, entry.label) for key in entry.references]
        queries = [dataset.read(key, entry.label) for key in entry.queries[: MOSAIC_SIDE**2]]
        arrays = [image.array for image, _ in queries]
        truths = [truth for _, truth in queries]
        for runs in results.values():
            runs.append([])
        for start in range(0, len(references), options.shots):
            segmenter = fit(references[start : start + options.shots])
            found, large_images = segment_large(segmenter, arrays)
            tile_shapes += map(segmenter.pipeline().tile_shape, large_images)
            results["one by one"][-1].append(score(map(segmenter.predict, arrays), truths))
            results[options.case][-1].append(score(found, truths))
    scores = {name: round(summarise(by_class).miou, 1) for name, by_class in results.items()}
    tiled = [shape for shape in tile_shapes if shape]
    print(options.data.name, scores, f"{len(tiled)} of {len(tile_shapes)} tiled")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=["scene", "stack", "volume", "mosaic", "enlarged", "tiled"])
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if arguments.case in ("scene", "stack", "volume"):
        time_command(arguments)
    elif arguments.case == "tiled":
        count_tiled(arguments)
    else:
        compare_scores(arguments)
